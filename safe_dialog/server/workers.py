"""Several processes that serve one socket. One that dies is replaced."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory
from threading import Thread

from prometheus_client.multiprocess import mark_process_dead

from safe_dialog.classifiers.work import usable_cores
from safe_dialog.errors import SafeDialogError
from safe_dialog.server.metrics import FOLDER_VARIABLE

logger = logging.getLogger(__name__)

# Serves the socket, and calls the function once it can.
Serving = Callable[[socket.socket, Callable[[], None]], None]


def supervise(count: int, serve: Serving, bound: socket.socket, ready: Callable[[], None]) -> None:
    workers: dict[int, BaseProcess] = {}

    def start(number: int) -> None:
        context, reports = multiprocessing.get_context("spawn"), []
        for _ in range(number):
            ours, theirs = context.Pipe(duplex=False)
            with theirs:
                (worker := context.Process(target=_work, args=(serve, bound, theirs))).start()
            workers[worker.sentinel] = worker
            reports.append(ours)
        for report in reports:
            _require_started(report)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with TemporaryDirectory(prefix="safe-dialog-metrics-") as folder:
        os.environ[FOLDER_VARIABLE] = folder
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // count)))
        try:
            start(1)  # Alone, so that a mistake is met once, and a model is downloaded once.
            start(count - 1)
            ready()
            while True:
                for ended in workers.keys() & wait(workers):
                    (worker := workers.pop(ended)).join()
                    logger.warning("A worker ended with status %s; replacing it.", worker.exitcode)
                    mark_process_dead(worker.pid, folder)
                    start(1)
        finally:
            bound.close()
            for worker in workers.values():
                worker.terminate()
            for worker in workers.values():
                worker.join()


def _require_started(report: Connection) -> None:
    try:
        with report:
            error = report.recv()
    except EOFError:
        error = SafeDialogError("A worker ended as it started; try fewer --workers, or one.")
    if error:
        raise error


def _work(serve: Serving, bound: socket.socket, report: Connection) -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        try:
            serve(bound, lambda: report.send(None))
        except (SafeDialogError, OSError, ModuleNotFoundError) as error:
            report.send(error)


def _end_with_parent() -> None:
    """A parent that is killed can't tell its workers, which would keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)
