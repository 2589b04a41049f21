"""Any number of rows through a model, in bounded memory."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd

from dre.errors import InputError
from dre.features import Schema, require_column
from dre.pipeline.model import Model
from dre.pipeline.outputs import beside, check_file
from dre.pipeline.strangers import strangers
from dre.settings import ApplySettings
from dre.tables import read_batches, redact, write_csv

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 10


def apply_to_file(model: Model, settings: ApplySettings, batches: Iterable[pd.DataFrame] | None = None) -> int:
    """Write a line for each row, all or none, from `batches` if others work them out. Returns how many there were."""
    if settings.out:
        check_file(settings.out, [settings.rows])
    done = 0

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal done
        said, warned = time.monotonic(), set[str]()
        for batch in batches or apply_to_batches(model, settings.rows, settings):
            for finding in sorted(set(batch.attrs.get("strangers", ())) - warned):
                log.warning("Warning: %s. Do not trust the weights and predictions of those rows.", finding)
                warned.add(finding)
            yield batch
            done += len(batch)
            if time.monotonic() - said > PROGRESS_SECONDS:
                log.info("%s rows so far", f"{done:,}")
                said = time.monotonic()
        if not done:
            raise InputError(f"{redact(settings.rows)} has no rows.")

    write_csv(counted(), settings.out)
    return done


def apply_to_batches(model: Model, location: str, settings: ApplySettings) -> Iterator[pd.DataFrame]:
    """The output for the rows at `location`, which may be one partition of `settings.rows`."""
    keep = list(dict.fromkeys(filter(None, [settings.key, *settings.keep])))
    for batch in read_batches(location, _features(model), settings.reading):
        lines = beside(batch[[require_column(batch, name) for name in keep]], model.predict(batch))
        # The findings travel with the batch, as it may be worked out on another machine.
        lines.attrs["strangers"] = strangers(model.ratio.encoder, batch)
        yield lines


def _features(model: Model) -> Schema:
    """The columns of both parts. A predictor that was kept may come from a run that read other ones."""
    used = {column.name: column for column in (*model.predictor.schema.of("model"), *model.ratio.schema.of("ratio"))}
    return replace(model.ratio.schema, columns=tuple(used.values()))
