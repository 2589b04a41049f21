"""Tasks that write the user's files."""

from pathlib import Path

from dre.pipeline import outputs
from dre.pipeline.applying import apply_to_file
from dre.pipeline.model import Model
from dre.pipeline.outcome import Outcome
from dre.pipeline.samples import Samples
from dre.settings import ApplySettings
from dre.tasks.base import step


@step()
def write_outputs(folder: Path, outcome: Outcome, samples: Samples, report: str) -> None:
    outputs.write_outputs(folder, outcome, samples, report)


@step()
def apply_model(model: Model, settings: ApplySettings) -> int:
    return apply_to_file(model, settings)
