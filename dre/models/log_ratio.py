"""The models of the log-ratio that the logistic and the KL method share. Each takes the loss first."""

from dre.models.bases import Kernel, Linear, Quadratic
from dre.models.family import Training
from dre.models.linear import Model, fit_path
from dre.models.losses import Loss
from dre.models.trees import fit_trees

LINEAR_PENALTIES, QUADRATIC_PENALTIES, KERNEL_PENALTIES = (300, 30, 3), (30, 3), (1, 0.1)
# The kernel's width as a share of the rows' spread.
WIDTH = 0.9


def named(penalties: tuple[float, ...]) -> tuple[str, ...]:
    return tuple(f"penalty {penalty:g}" for penalty in penalties)


def linear(loss: type[Loss], training: Training, columns: int | None) -> Model:
    return fit_path(Linear(training.survey.top(columns)), training.sample, loss, LINEAR_PENALTIES)


def quadratic(loss: type[Loss], training: Training, columns: int | None) -> Model:
    return fit_path(Quadratic(training.survey.top(columns or 6)), training.sample, loss, QUADRATIC_PENALTIES)


def kernel(loss: type[Loss], training: Training, columns: int | None) -> Model:
    basis = Kernel.learn(training, columns, WIDTH)
    return fit_path(basis, training.sample, loss, KERNEL_PENALTIES)


def trees(loss: type[Loss], training: Training, columns: int | None) -> Model:
    return fit_trees(training.sample, training.fold, loss)
