"""The entry point: it finds the command, and turns each refusal into one message and an exit status."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dre.cli.arguments import make_parser
from dre.errors import InputError, NoOverlapError
from dre.pipeline.state import NO_TELEMETRY, home, set_defaults

FAILED, BAD_INPUT, NO_OVERLAP, INTERRUPTED = 1, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = make_parser()
    try:
        arguments = parser.parse_args(argv)
        if arguments.command is None:
            parser.print_help()
            return 0
        _set_up()
        # Each command is a module, so that it loads only what it needs.
        import_module(f"dre.cli.{arguments.command}").main(arguments)
    except InputError as error:
        return _stop(str(error), BAD_INPUT)
    except NoOverlapError as error:
        return _stop(f"No weights. {error}", NO_OVERLAP)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _stop(str(error), FAILED)
    except KeyboardInterrupt:
        return _stop("Interrupted.", INTERRUPTED)
    return 0


def _stop(message: str, status: int) -> int:
    print(f"dre: {message}", file=sys.stderr)
    return status


def _set_up() -> None:
    set_defaults(
        {
            **NO_TELEMETRY,
            "PREFECT_HOME": str(home() / "prefect"),
            # Prefect would print a traceback for each refusal. Its server still gets the logs.
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
            "MLFLOW_LOGGING_LEVEL": "ERROR",
            "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
            "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
            # MLflow's seven retries take four minutes to give up on a server that is down.
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
        }
    )
    progress = logging.getLogger("dre")
    progress.handlers = [logging.StreamHandler(sys.stderr)]
    progress.setLevel(logging.INFO)
    progress.propagate = False
