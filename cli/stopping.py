"""How a command ends when it cannot go on: in one message, and within seconds."""

import os
import signal
import sys
import traceback
from threading import Timer
from types import FrameType

from dre.tables import scrub

FAILED, BAD_INPUT, NO_OVERLAP, INTERRUPTED = 1, 2, 3, 130
# Time to close the records. Threads in the middle of a fit, or waiting for a dead server, could take minutes.
GRACE_SECONDS = 6
SIGNALS = signal.SIGINT, signal.SIGTERM

_MLFLOW = "MLflow's store failed", "Check that its server is running and its disk is not full"
_PREFECT = "Prefect's server failed", "Check that it is running and its disk is not full"
_DASK = "The Dask cluster failed", "Check the scheduler, and the workers' logs and memory"
# By the library whose error it is.
SERVICES = {"mlflow": _MLFLOW, "sqlalchemy": _MLFLOW, "sqlite3": _MLFLOW, "httpx": _PREFECT, "distributed": _DASK}


def stop(message: str, status: int) -> int:
    print(f"dre: {message}", file=sys.stderr, flush=True)
    return status


def blame(error: BaseException) -> str | None:
    """A message, if a service or the system failed. Any other error is a fault of ours, and keeps its traceback."""
    for cause in filter(None, (error, error.__cause__)):
        for kind in type(cause).__mro__:
            if service := SERVICES.get(kind.__module__.partition(".")[0]):
                said = traceback.format_exception_only(cause)[0].partition(": ")[2] or kind.__name__
                for variable in "MLFLOW_TRACKING_URI", "PREFECT_API_URL":
                    said = scrub(said, os.environ.get(variable, ""))
                return f"{service[0]}: {said}. {service[1]}, and run again."
    return str(error) if isinstance(error, OSError) else None


def leave_soon(status: int) -> None:
    """End the process after the grace, if it has not ended by then. What it leaves is what `kill -9` would."""
    timer = Timer(GRACE_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()


def interrupt_promptly() -> None:
    """Make Ctrl-C and SIGTERM end the process soon, whatever its threads are doing."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        # A second signal would cut into the tidying up.
        for each in SIGNALS:
            signal.signal(each, lambda number, frame: None)
        os.write(2, b"dre: Interrupted.\n")
        leave_soon(INTERRUPTED)
        raise KeyboardInterrupt

    for number in SIGNALS:
        signal.signal(number, interrupt)
