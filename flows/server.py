"""The Prefect server that a command's flows report to."""

import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from filelock import FileLock
from prefect import get_client
from prefect.settings import get_current_settings

from dre.errors import InputError
from dre.tables import redact

# A first start builds Prefect's database, which on a busy machine outlasts its own limit of 20 seconds.
START_SECONDS = 180


@contextmanager
def reaching_prefect() -> Iterator[None]:
    """Check the server that is set, or start Prefect's temporary one, while the body does other slow work.

    Prefect's clients find the temporary server by themselves, and it stops when the process exits.
    """
    if url := get_current_settings().api.url:
        _check(url)
        yield
        return
    # Seconds of imports, which a run on a real server does not need.
    from prefect.server.api.server import SubprocessASGIServer

    def start() -> None:
        # The server inherits this thread's mask. If Ctrl-C stopped it too, the flow would wait to report its own end.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        # Two first runs would otherwise build the same database at once.
        with FileLock(get_current_settings().home / "start.lock"):
            SubprocessASGIServer().start(START_SECONDS)

    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(start)
        yield
        started.result()


def _check(url: str) -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(
                f"Prefect at {redact(url)} does not answer ({type(error).__name__}). "
                "Start it, or unset PREFECT_API_URL to run without it."
            )
