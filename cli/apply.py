"""`dre apply`: weigh and predict new rows. It calls what the flow's tasks call, and so starts no Prefect server."""

import logging
from argparse import Namespace

from dre.cli.arguments import given_settings
from dre.pipeline.applying import apply_to_file
from dre.settings import ApplySettings
from dre.tasks.champion import load_version, require_champion


def main(arguments: Namespace) -> None:
    settings = ApplySettings.load(**given_settings(arguments, ApplySettings))
    rows = apply_to_file(load_version(require_champion(settings.name)), settings)
    logging.getLogger(__name__).info("Wrote %s rows to %s.", f"{rows:,}", settings.out or "standard output")
