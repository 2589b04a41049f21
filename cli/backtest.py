"""`dre backtest`: replay a table, and say whether dre would have helped."""

import logging
from argparse import Namespace
from functools import partial

from dre.cli.arguments import given_settings
from dre.cli.run import check_servers
from dre.pipeline.history import Backtest
from dre.pipeline.outputs import check_folder
from dre.pipeline.replay import FILES, check_backtest
from dre.pipeline.state import home
from dre.settings import Settings

log = logging.getLogger(__name__)


def main(arguments: Namespace) -> None:
    settings = Settings.load(arguments.config, **given_settings(arguments, Settings))
    check_backtest(settings, arguments.periods)
    check_folder(home())

    home().mkdir(parents=True, exist_ok=True)
    from dre.flows.server import reaching_prefect

    log.info("Starting Prefect and MLflow")
    with reaching_prefect() as ready:
        from dre.cli.waiting import see_through
        from dre.flows.backtest import run_backtest

        check_servers(settings.model_copy(update={"dask": None}), None, ready)
        see_through(run_backtest, settings, partial(_conclude, settings), periods=arguments.periods)


def _conclude(settings: Settings, backtest: Backtest) -> None:
    log.info("\n%s\nIn %s: %s. The chart is in MLflow too: run `dre ui`.", backtest, settings.out, ", ".join(FILES))
