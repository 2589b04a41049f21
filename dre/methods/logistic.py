"""Method (B): tell target rows from source rows; r is the odds of being a target row, times n / m."""

from functools import partial

from dre.models import log_ratio as models
from dre.models.bases import Places
from dre.models.family import Family, Training
from dre.models.linear import Model
from dre.models.losses import Logistic
from dre.models.network import fit_network
from dre.models.offsets import fit_offsets
from dre.models.proposals import Proposer, curves, lines, segments
from dre.models.stepwise import fit_stepwise
from dre.models.trees import fit_trees

# What the terms leave unexplained goes to trees on this many rows, and to a network on this many columns.
TREE_ROWS, NETWORK_COLUMNS = 500_000, 16


def stepwise(training: Training, columns: int | None) -> Model:
    return fit_offsets(training.sample, training.terms, training.clumping)


def only(kind: Proposer, training: Training, columns: int | None) -> Model:
    """On few rows, one kind of term alone can find what a search through all kinds passes by."""
    return fit_stepwise(training.sample, training.clumping, kinds=[kind])


def stepwise_and_trees(training: Training, columns: int | None) -> Model:
    part = training.head(TREE_ROWS)
    return fit_trees(part.sample, part.fold, Logistic, stepwise(training, columns))


def stepwise_and_network(training: Training, columns: int | None) -> Model:
    places = Places.learn(training.sample, training.terms.top(NETWORK_COLUMNS))
    return fit_network(training.sample, stepwise(training, columns), places, training.seed)


FAMILIES = (
    Family("stepwise", stepwise, max_rows=None),
    Family("stepwise and trees", stepwise_and_trees, max_rows=None),
    Family("stepwise and network", stepwise_and_network, max_rows=None),
    *(Family(f"stepwise {kind.__name__}", partial(only, kind)) for kind in (lines, curves, segments)),
    Family("trees", partial(models.trees, Logistic)),
    Family("linear", partial(models.linear, Logistic), models.named(models.LINEAR_PENALTIES)),
    Family("quadratic", partial(models.quadratic, Logistic), models.named(models.QUADRATIC_PENALTIES)),
    *(
        Family("kernel", partial(models.kernel, Logistic), models.named(models.KERNEL_PENALTIES), columns)
        for columns in (2, 4, None)
    ),
)
