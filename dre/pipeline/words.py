"""The columns and the verdict, as every command says them in a terminal."""

from collections import defaultdict

from dre.features import Schema
from dre.ratio.results import RatioFit
from dre.shift.diagnosis import Diagnosis, listing

# Enough names to check a table by eye. The summary lists every column.
NAMES_SHOWN = 30
KINDS = {"number": "Numbers", "category": "Categories", "date": "Dates"}
USES = {"ratio": "Ratio only", "model": "Model only", "none": "Set aside"}


def describe_columns(schema: Schema) -> str:
    """How each column was read, and which were set aside. Names are quoted, so none can steer the terminal."""
    groups: dict[str, list[str]] = defaultdict(list)
    for column in sorted(schema.columns, key=lambda column: column.use != "both"):
        if column.use != "none":
            groups[KINDS[column.kind]].append(column.name)
        if column.use != "both":
            groups[f"{USES[column.use]} ({column.reason})"].append(column.name)
    return "\n".join(f"  {heading}: {listing(names, NAMES_SHOWN)}" for heading, names in groups.items())


def describe_shift(diagnosis: Diagnosis, fit: RatioFit | None) -> list[str]:
    lines = [f"Verdict: {diagnosis.verdict}. {diagnosis.reason}"]
    if fit and diagnosis.verdict == "shift":
        winner = "No method beat equal weights" if fit.selected == "none" else f"The {fit.selected} method won"
        if fit.selected != "none" and any(not name.startswith(f"{fit.selected}:") for name in fit.best.shares):
            winner += " the largest share of a blend"
        worth = f"{len(fit.weights):,} source rows are worth {diagnosis.effective_size:,.0f} equal ones"
        lines.append(f"Weights: {winner}. Once weighted, the {worth}.")
    return lines + [f"Note: {note}" for note in diagnosis.notes]
