"""Numbers that one sample rounds and the other does not, such as age in whole years. That alone is no shift."""

import numpy as np

# A grid shows in this many rows, and needs this many values that come up again and again.
GRID_ROWS, GRID_VALUES = 5_000, 5
# A value within this share of a step is on the grid.
NEAR = 1e-3


def coarser_grid(source: np.ndarray, target: np.ndarray) -> tuple[float, float] | None:
    """The origin and step of a grid that one sample keeps to and most of the other does not."""
    sides = [side[:GRID_ROWS][~np.isnan(side[:GRID_ROWS])] for side in (source, target)]
    for coarse, fine in (sides, sides[::-1]):
        values = np.unique(coarse)
        if GRID_VALUES <= len(values) <= len(coarse) / 2 and len(np.unique(fine)) > len(values):
            grid = float(values[0]), float(np.diff(values).min())
            off = [np.abs(_rounded(side, *grid) - side) > NEAR * grid[1] for side in (values, fine)]
            if not off[0].any() and off[1].mean() > 0.25:
                return grid
    return None


def on_grids(values: np.ndarray, grids: dict[int, tuple[float, float]]) -> np.ndarray:
    """Round some of the columns, in place."""
    for j, grid in grids.items():
        values[j] = _rounded(values[j], *grid)
    return values


def _rounded(values: np.ndarray, origin: float, step: float) -> np.ndarray:
    return origin + step * np.round((values - origin) / step)
