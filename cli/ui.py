"""`dre ui`: open the store in MLflow's own pages."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from argparse import Namespace

from dre.errors import InputError
from dre.pipeline.state import home
from dre.tables import redact
from dre.tasks.store import comparison_page, named_uri, tracking_uri

HOST, USUAL_PORT = "127.0.0.1", 5000
log = logging.getLogger(__name__)


def main(arguments: Namespace) -> None:
    page = comparison_page()
    if (named_uri() or "").startswith(("http://", "https://")):
        return _show(f"{redact(tracking_uri()).rstrip('/')}/{page}", arguments)
    port = _free_port(arguments.port)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    environment = {
        # In the environment, because other users can read a command line, and a URI may hold a password.
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    journal = home() / "ui.log"
    with journal.open("w") as stream:
        server = subprocess.Popen(command, env=os.environ | environment, stdout=stream, stderr=stream)
    try:
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            _show(f"http://{HOST}:{port}/{page}", arguments)
            log.info("Press Ctrl-C to stop.")
        if server.wait() > 0:
            raise OSError(f"MLflow's server stopped with status {server.returncode}. See {journal}.")
    except KeyboardInterrupt:
        server.terminate()
        server.wait()


def _show(address: str, arguments: Namespace) -> None:
    log.info("MLflow is at %s", address)
    if not arguments.no_browser:
        webbrowser.open(address)


def _free_port(wanted: int | None) -> int:
    for port in (USUAL_PORT, 0) if wanted is None else (wanted,):
        try:
            with socket.create_server((HOST, port)) as probe:
                return probe.getsockname()[1]
        except (OSError, OverflowError):
            continue
    raise InputError(f"Port {wanted} is not free. Choose another --port.")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
