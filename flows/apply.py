"""Production reweighting."""

from prefect import flow

from dre.settings import ApplySettings
from dre.tasks import files, registry


@flow(name="dre-apply", persist_result=False)
def apply_champion(settings: ApplySettings) -> int:
    """Stream rows through the champion into a file. Returns how many there were."""
    model = registry.load_served(settings.name)
    return files.apply_model(model, settings)
