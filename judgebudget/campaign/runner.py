"""The ask-and-tell loop with judges attached: concurrent calls, retries and a clean stop."""

import heapq
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from judgebudget.campaign.issuer import AttachedJudges, RequestIssuer
from judgebudget.campaign.ledger import Ledger, Outcome, State
from judgebudget.campaign.money import UNITS, to_units
from judgebudget.errors import warn
from judgebudget.judges.protocol import Reply, Request, checked_reply

INTERRUPTED = "interrupted"
# Even a judge that fails half of its requests does this by chance once in a thousand.
_FAILURES_IN_A_ROW = 10


@dataclass(frozen=True)
class RunResult:
    """How a run ended.

    Attributes
    ----------
    reason : str
        Why it stopped.
    answered, failed : int
        The requests of this run that got an answer, and that did not.
    spent : float
        The campaign's whole spend.
    completed : bool
        False if it was interrupted, or stopped by a failing judge.
    """

    reason: str
    answered: int
    failed: int
    spent: float
    completed: bool


@contextmanager
def _alive(ledger: Ledger, owner: str) -> Iterator[None]:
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
    for owner in ledger.owners() if ledger.path else ():
        with suppress(Timeout), _alive(ledger, owner):
            pass


class Runner:
    """One run. Batches are answered whole before the next is planned, so timing changes nothing."""

    def __init__(
        self,
        issuer: RequestIssuer,
        attached: AttachedJudges,
        executor: Executor,
        workers: int,
        retries: int,
        backoff: float,
    ) -> None:
        self.issuer = issuer
        self.ledger = issuer.ledger
        self.attached = attached
        self.executor = executor
        self.workers, self.retries, self.backoff = workers, retries, backoff
        # Requests by the time from which they may be sent, with their judge and reservation.
        self.waiting: list[tuple[float, int, Request, int, int]] = []
        self.flying: dict[Future, tuple[Request, int, int]] = {}
        self.streak: Counter[int] = Counter()
        self.answered = self.failed = 0
        self.halt: str | None = None

    def run(self, batch_size: int, progressbar: bool) -> RunResult:
        """Ask and call until the campaign has no request left, or something stops the run."""
        self.attached.owner = uuid.uuid4().hex[:12]
        clear_crashed_runs(self.ledger)
        account = self.ledger.account()
        self.bar = tqdm(
            total=account.budget / UNITS,
            initial=min(account.spent, account.budget) / UNITS,
            disable=None if progressbar else True,
            bar_format="{percentage:3.0f}%|{bar}| spent {n:.4g} of {total:.4g}{postfix}",
        )
        with self.bar, _alive(self.ledger, self.attached.owner):
            try:
                while not self.halt and self._ask(batch_size):
                    while self.flying or (self.waiting and not self.halt):
                        self._send()
                        self._collect()
            except KeyboardInterrupt:
                self.halt = INTERRUPTED
            finally:
                # Calls in flight are paid for. A second Ctrl-C gives them up; they stay charged.
                with suppress(KeyboardInterrupt):
                    while self.flying:
                        self._collect()
        if self.halt not in (None, INTERRUPTED):
            warn(f"The run stopped early: {self.halt}")
        reason, spent = self.halt or str(self.issuer.reason), self.ledger.account().spent / UNITS
        return RunResult(reason, self.answered, self.failed, spent, self.halt is None)

    def _ask(self, n: int) -> bool:
        with self.ledger.transaction():
            issued = self.issuer.issue(n, self.attached)
        self.waiting = [(0.0, c.id, self.issuer.setup.request(c), c.judge, c.cost) for c in issued]
        return bool(issued)

    def _send(self) -> None:
        while self.waiting and len(self.flying) < self.workers and not self.halt:
            if self.waiting[0][0] > time.monotonic():
                return
            _, _, request, judge, cost = heapq.heappop(self.waiting)
            with self.ledger.transaction():
                if not self.ledger.send(request.request_id):
                    self.ledger.close_requests(
                        [request.request_id], State.FAILED if request.attempt else State.CANCELLED
                    )
                    self.failed += bool(request.attempt)
                    continue
            future = self.executor.submit(self.attached.judges[judge], request)
            self.flying[future] = request, judge, cost

    def _collect(self) -> None:
        """Wait a moment for calls to end, and record those that did."""
        free = self.waiting and len(self.flying) < self.workers and not self.halt
        pause = min(max(self.waiting[0][0] - time.monotonic(), 0), 0.5) if free else 0.5
        if not self.flying:
            time.sleep(pause if free else 0)
            return
        for future in wait(self.flying, pause, FIRST_COMPLETED).done:
            self._record(future, *self.flying[future])
            del self.flying[future]
        account = self.ledger.account()
        self.bar.set_postfix_str(f"{self.answered} answered, {self.failed} failed", refresh=False)
        self.bar.update(min(account.spent, account.budget) / UNITS - self.bar.n)

    def _record(self, future: Future, request: Request, judge: int, reserved: int) -> None:
        error = (
            RuntimeError("the executor cancelled the call")
            if future.cancelled()
            else future.exception()
        )
        if isinstance(error, KeyboardInterrupt):
            self.halt = INTERRUPTED
        result = (
            future.result() if error is None else Reply(error=f"{type(error).__name__}: {error}")
        )
        reply = checked_reply(result, request, self.issuer.setup.scale)
        cost = reserved if reply.cost is None else to_units(reply.cost)
        failed = reply.value is None
        if reply.fatal:
            self.halt = f"judge {request.judge!r} cannot be used: {reply.error}"
        again = failed and reply.retry and request.attempt < self.retries
        value = None if reply.value is None else float(reply.value)
        details = reply.input_tokens, reply.output_tokens, reply.raw, reply.error
        outcome = Outcome(request.request_id, cost, value, *details)
        with self.ledger.transaction():
            if request.request_id not in self.ledger.in_flight():
                return  # Recorded already, just before a Ctrl-C.
            self.ledger.record([outcome], final=not (again or reply.fatal))
        if cost > reserved and hasattr(self.attached.judges[judge], "worst_cost"):
            self.halt = (
                f"judge {request.judge!r} charged {cost / UNITS:g} for a call whose worst case was "
                f"{reserved / UNITS:g}. Correct its prices, or the budget cannot be kept."
            )
        if again:
            delay = max(reply.retry_after, min(self.backoff * 2**request.attempt, 60))
            retry = replace(request, attempt=request.attempt + 1)
            heapq.heappush(
                self.waiting, (time.monotonic() + delay, request.request_id, retry, judge, reserved)
            )
            return
        self.answered, self.failed = self.answered + (not failed), self.failed + failed
        self.streak[judge] = self.streak[judge] + 1 if failed else 0
        if self.streak[judge] >= _FAILURES_IN_A_ROW and not self.halt:
            self.halt = (
                f"{request.judge!r} failed {self.streak[judge]} times in a row: {reply.error}"
            )
