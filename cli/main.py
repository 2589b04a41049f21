"""The entry point: it finds the command, and turns each refusal into one message and an exit status."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dre.cli import stopping
from dre.cli.arguments import make_parser
from dre.cli.stopping import BAD_INPUT, FAILED, INTERRUPTED, NO_OVERLAP, stop
from dre.errors import InputError, NoOverlapError
from dre.pipeline.state import NO_TELEMETRY, home, set_defaults


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, the process is the command's own, and is ended promptly if the command is cut short."""
    if argv is not None:
        return _run(argv)
    stopping.interrupt_promptly()
    if status := _run(sys.argv[1:]):
        stopping.leave_soon(status)
    return status


def _run(argv: Sequence[str]) -> int:
    parser = make_parser()
    try:
        arguments = parser.parse_args(argv)
        if arguments.command is None:
            parser.print_help()
            return 0
        _set_up(unattended=arguments.command == "schedule")
        # Each command is a module, so that it loads only what it needs.
        import_module(f"dre.cli.{arguments.command}").main(arguments)
    except InputError as error:
        return stop(str(error), BAD_INPUT)
    except NoOverlapError as error:
        return stop(f"No weights. {error}", NO_OVERLAP)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except BaseException as error:
        # A signal can strike inside a library, and come out of it as any error.
        if stopping.interrupted.is_set() or isinstance(error, KeyboardInterrupt):
            return INTERRUPTED
        if message := stopping.blame(error):
            return stop(message, FAILED)
        raise
    return 0


def _set_up(unattended: bool) -> None:
    set_defaults(
        {
            **NO_TELEMETRY,
            "PREFECT_HOME": str(home() / "prefect"),
            # Prefect would print a traceback for each refusal. Its server still gets the logs.
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
            "MLFLOW_LOGGING_LEVEL": "ERROR",
            "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
            "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
            # To give up on a server takes MLflow four minutes with seven retries, and a quarter of one with three.
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "7" if unattended else "3",
            # The same for Prefect, where five take a minute.
            "PREFECT_CLIENT_MAX_RETRIES": "5" if unattended else "3",
        }
    )
    # Prefect would print each log record that it fails to deliver.
    logging.raiseExceptions = False
    progress = logging.getLogger("dre")
    progress.handlers = [logging.StreamHandler(sys.stderr)]
    progress.setLevel(logging.INFO)
    progress.propagate = False
