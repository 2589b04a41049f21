"""`dre run`: check what can be checked, run the flow, and say what came of it."""

import logging
import sys
from argparse import Namespace
from collections.abc import Callable

from dre import example
from dre.cli.arguments import given_settings
from dre.cli.stopping import NO_OVERLAP
from dre.pipeline.checks import check_inputs
from dre.pipeline.closing import describe_outcome
from dre.pipeline.goal import Goal
from dre.pipeline.outcome import Outcome
from dre.pipeline.outputs import REPORT, SUMMARY, WEIGHTS
from dre.pipeline.state import home
from dre.settings import LOCATIONS, Settings

log = logging.getLogger(__name__)

EXAMPLE_NAME = "dre-example"


def main(arguments: Namespace) -> None:
    settings = _settings(arguments)
    goal = check_inputs(settings)

    home().mkdir(parents=True, exist_ok=True)
    # Imported only now, so that bad input is refused before these seconds are spent.
    from dre.flows.server import reaching_prefect

    log.info("Starting Prefect and MLflow")
    with reaching_prefect() as ready:
        from dre.cli.waiting import see_through
        from dre.flows.run import run_pipeline

        check_servers(settings, goal, ready)
        see_through(run_pipeline, settings, lambda outcome: _conclude(outcome, settings))


def _conclude(outcome: Outcome, settings: Settings) -> None:
    files = [REPORT, SUMMARY, *([WEIGHTS] if outcome.fit else [])]
    log.info(
        "\n%s\nIn %s: %s.%s",
        describe_outcome(outcome),
        settings.out,
        ", ".join(files),
        " To compare the methods, run `dre ui`." if outcome.fit else "",
    )
    if outcome.fit is None:
        sys.exit(NO_OVERLAP)


def check_servers(settings: Settings, goal: Goal | None, ready: Callable[[], str]) -> str:
    """Refuse a store or a cluster that cannot carry the run. Returns Prefect's address, once it is `ready`."""
    from dre.tasks.champion import check_name
    from dre.tasks.spreading import check_cluster
    from dre.tasks.store import open_store

    open_store()
    if goal:
        check_name(settings.name, goal)
    url = ready()
    check_cluster(settings.dask)
    return url


def _settings(arguments: Namespace) -> Settings:
    given = given_settings(arguments, Settings)
    if arguments.config or given.keys() & {*LOCATIONS, "split"}:
        return Settings.load(arguments.config, **given)
    log.info(
        "The bundled example: flights from New York in 2013 (nycflights13, CC0), picked to show the effect.\n"
        "A model of air time is trained on all airlines, and then meets United's flights."
    )
    data = {"source": str(example.SOURCE), "target": str(example.TARGET), "label": example.LABEL}
    return Settings.load(**{**data, "name": EXAMPLE_NAME, **given})
