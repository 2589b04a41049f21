"""Method (C): maximise mean_q log r − mean_p r. On a linear basis it is entropy balancing; on a kernel, KLIEP."""

from functools import partial

from dre.models import log_ratio as models
from dre.models.family import Family, Training
from dre.models.linear import Model
from dre.models.losses import KL


def stepwise(training: Training, columns: int | None) -> Model:
    return training.terms.refitted(training.sample, KL)


FAMILIES = (
    Family("stepwise", stepwise, max_rows=200_000),
    Family("trees", partial(models.trees, KL)),
    Family("linear", partial(models.linear, KL), models.named(models.LINEAR_PENALTIES)),
    Family("kernel", partial(models.kernel, KL), models.named(models.KERNEL_PENALTIES), 3),
)
