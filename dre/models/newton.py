"""The one solver for a log-ratio that is linear in its features."""

import numpy as np

from dre.models.losses import Loss

MAX_STEPS = 50
# In nats. The last step is still taken, so the answer is far closer than this; sampling noise is ½ a nat a feature.
TOLERANCE = 0.5


class NotConvergedError(ArithmeticError):
    pass


def gram(features: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Σ weight · x xᵀ over the rows."""
    scaled = features * np.sqrt(weight).astype(features.dtype, copy=False)
    return (scaled @ scaled.T).astype(float)


def newton(
    features: np.ndarray, loss: Loss, penalty: np.ndarray, start: np.ndarray | None = None, tolerance: float = TOLERANCE
) -> np.ndarray:
    """The θ that minimises loss(θᵀ features) + ½ Σ penalty θ², by damped Newton steps."""

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        f = theta.astype(features.dtype) @ features
        return loss.value(f) + penalty @ theta**2 / 2, f

    theta = np.zeros(len(features)) if start is None else start
    value, f = objective(theta)
    for _ in range(MAX_STEPS):
        descent, curvature = loss.slopes(f)
        gradient = features @ descent - penalty * theta
        step = np.linalg.solve(gram(features, curvature) + np.diag(penalty), gradient)
        promised = gradient @ step / 2
        for size in 0.5 ** np.arange(30):
            trial, f = objective(theta + size * step)
            if trial <= value + tolerance / 10:
                break
        theta, value = theta + size * step, trial
        if abs(promised) < tolerance:
            return theta
    raise NotConvergedError(f"no convergence in {MAX_STEPS} Newton steps")
