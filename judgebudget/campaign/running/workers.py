"""Where calls run, and how a run is known to be alive."""

import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from judgebudget.campaign.ledger import Ledger
from judgebudget.judges.protocol import Judge, Reply, Request


def start(executor: Executor | None, judge: Judge, request: Request) -> Future:
    """Start a call: on the executor, or else in a thread that does not hold up Python's exit."""
    if executor is not None:
        return executor.submit(_at_most_once, judge, request, uuid.uuid4().hex)
    future: Future = Future()

    def call() -> None:
        try:
            future.set_result(judge(request))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def _at_most_once(judge: Judge, request: Request, token: str) -> Any:
    """Call a judge, unless Dask is running again the task of a worker that died after calling."""
    distributed = sys.modules.get("distributed")
    if distributed:
        try:
            distributed.get_worker()
        except ValueError:
            return judge(request)
        called = distributed.Event(f"judgebudget-{token}")
        if called.is_set():
            return Reply(error="the worker died during the call")
        called.set()
    return judge(request)


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Take SIGTERM for Ctrl-C, where this thread may and the program has no handler of its own."""
    may_handle = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if may_handle:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if may_handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def alive(ledger: Ledger, owner: str) -> Iterator[None]:
    """Hold a run's lock, which the system frees if the process dies. Its requests end with it."""
    lock = ledger.path and FileLock(f"{ledger.path}.{owner}.lock", timeout=0)
    if lock:
        lock.acquire()
    try:
        yield
    finally:
        with ledger.transaction():
            ledger.abandon(owner)
        if lock:
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)


def clear_crashed_runs(ledger: Ledger) -> None:
    """End the open requests of runs whose process is gone."""
    if ledger.path:
        for owner in ledger.owners():
            with suppress(Timeout), alive(ledger, owner):
                pass
