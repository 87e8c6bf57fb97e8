"""The ask-and-tell loop with judges attached: concurrent calls, retries and a clean stop."""

import heapq
import math
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tqdm.auto import tqdm

from judgebudget.campaign.issuer import AttachedJudges, RequestIssuer
from judgebudget.campaign.ledger import Outcome
from judgebudget.campaign.planning.money import UNITS, to_units
from judgebudget.campaign.planning.planner import WAITING
from judgebudget.campaign.planning.requests import Call, State
from judgebudget.campaign.running import workers
from judgebudget.campaign.running.pace import Pace
from judgebudget.errors import warn
from judgebudget.judges.protocol import RATE_LIMIT, UNREACHABLE, Reply, Request, checked_reply

INTERRUPTED = "interrupted"
# Even a judge that fails half of its requests does this by chance once in a thousand.
_FAILURES_IN_A_ROW = 10
# Calls this quick, in seconds, are waited for before planning. That costs nothing, and the plan
# sees their answers.
_QUICK = 0.03
# The longest of those waits: ten times such a call.
_GRACE = 0.3
# While a judge is held up, requests for it are set aside so that others can go on. Planning pauses
# once this many in a row were for such judges.
_BARREN = 60
# It also pauses once this many wait, since each holds money.
_BACKLOG = 5000
# So few requests at the end of a run that keep meeting server errors are not waited for.
_LAST_FEW = 3
# Seconds. Providers count their limits by the minute, so a longer wait gains nothing.
_LONGEST_BACKOFF = 60


class RunOptions(NamedTuple):
    """The arguments of `Campaign.run`."""

    workers: int
    batch_size: int | None
    retries: int
    backoff: float
    patience: float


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


@dataclass(order=True)
class _Task:
    """A request on its way. It may be sent from the time `due`; `sent` is when it last was."""

    due: float
    id: int
    call: Call = field(compare=False)
    request: Request = field(compare=False)
    sent: float = -math.inf
    probe: bool = False


class Runner:
    """One run. One thread plans, charges and records, and only the calls run elsewhere."""

    def __init__(
        self,
        issuer: RequestIssuer,
        attached: AttachedJudges,
        executor: Executor | None,
        options: RunOptions,
    ) -> None:
        self.issuer = issuer
        self.ledger = issuer.ledger
        self.attached = attached
        self.full_batch = options.workers * issuer.planner.calls_per_worker
        if all(getattr(judge, "instant", False) for judge in attached.judges.values()):
            # Whole batches keep a simulation or a replay the same however busy the machine is.
            options = options._replace(batch_size=options.batch_size or self.full_batch)
        self.executor = executor
        self.options = options
        now = time.monotonic()
        self.pace = {at: Pace(judge, options.backoff, now) for at, judge in attached.judges.items()}
        self.waiting: dict[int, list[_Task]] = {at: [] for at in attached.judges}
        self.flying: dict[Future, _Task] = {}
        self.ended = threading.Event()
        self.warned = set[tuple[str, bool]]()
        self.streak: Counter[int] = Counter()
        self.failed_calls: Counter[tuple[int, int]] = Counter()
        self.answered = self.failed = self.barren = 0
        # The mean seconds of a call and of a plan, and whether the last plan was empty.
        self.latency = 0.0
        self.planning = 0.0
        self.drained = False
        self.halt: str | None = None

    def run(self, progressbar: bool) -> RunResult:
        """Ask and call until the campaign has no request left, or something stops the run."""
        self.attached.owner = uuid.uuid4().hex[:12]
        workers.clear_crashed_runs(self.ledger)
        for at, judge in self.attached.judges.items():
            caution = getattr(judge, "caution", None)
            if caution:
                warn(f"Judge {self.issuer.planner.judges[at]!r}: {caution}")
        account = self.ledger.account()
        self.bar = tqdm(
            total=account.budget / UNITS,
            initial=min(account.spent, account.budget) / UNITS,
            disable=None if progressbar and account.budget else True,
            bar_format="{percentage:3.0f}%|{bar}| spent {n:.4g} of {total:.4g}{postfix}",
        )
        with (
            self.bar,
            workers.sigterm_as_interrupt(),
            workers.alive(self.ledger, self.attached.owner),
        ):
            try:
                while not self.halt:
                    planned = self._plan()
                    self._send()
                    if self.flying or any(self.waiting.values()):
                        self._collect(wait=not planned)
                    elif not planned:
                        break
            except KeyboardInterrupt:
                self.halt = INTERRUPTED
            finally:
                # Calls in flight are paid for. A second Ctrl-C gives them up; they stay charged.
                with suppress(KeyboardInterrupt):
                    while self.flying:
                        self._collect()
        if self.halt not in (None, INTERRUPTED):
            warn(f"The run stopped early: {self.halt}")
        reason = self.halt or str(self.issuer.reason)
        spent = self.ledger.account().spent / UNITS
        return RunResult(reason, self.answered, self.failed, spent, self.halt is None)

    def _how_many_to_plan(self, now: float) -> int:
        """Return how many requests to plan now."""
        options = self.options
        queued = sum(map(len, self.waiting.values()))
        if not (self.flying or queued):
            return options.batch_size or self.full_batch
        idle = options.workers - len(self.flying)
        if (
            options.batch_size
            or self.drained
            or not idle
            or self.barren >= _BARREN
            or queued >= _BACKLOG
        ):
            return 0
        if not any(self._starved(judge, now) for judge in self.waiting):
            return 0
        newest = max((task.sent for task in self.flying.values()), default=-math.inf)
        if self.latency < _QUICK and now < newest + _GRACE:
            return 0
        # Enough to keep planning to a tenth of the time; more would be chosen on older data.
        ahead = 10 * self.planning * options.workers / max(self.latency, _QUICK)
        return int(min(self.full_batch, idle + ahead))

    def _starved(self, judge: int, now: float) -> bool:
        """Tell whether a judge could be called, but has no request that is due.

        An outage is probed with new questions, since it may be the waiting ones that cause it.
        """
        pace = self.pace[judge]
        waiting = self.waiting[judge]
        down = (
            pace.since is not None
            and pace.trouble is not None
            and pace.trouble.trouble != RATE_LIMIT
        )
        return pace.ready_at <= now and (not waiting or waiting[0].due > (0 if down else now))

    def _plan(self) -> bool:
        """Plan more requests if workers need them, and return whether there were any."""
        start = time.monotonic()
        n = 0 if self.halt else self._how_many_to_plan(start)
        if not n:
            return False
        with self.ledger.transaction():
            calls = self.issuer.issue(n, self.attached)
        self.planning = (self.planning + time.monotonic() - start) / 2
        self.drained = not calls
        for call in calls:
            held_up = bool(self.waiting[call.judge]) and self.pace[call.judge].ready_at > start
            self.barren = self.barren + 1 if held_up else 0
            heapq.heappush(
                self.waiting[call.judge], _Task(0, call.id, call, self.issuer.planner.request(call))
            )
        return bool(calls)

    def _next(self) -> tuple[float, int]:
        """Return the time at which a waiting request can next be sent, and its judge."""
        now = time.monotonic()
        times = (
            (max(queue[0].due, self.pace[at].ready_at, now), queue[0].id, at)
            for at, queue in self.waiting.items()
            if queue
        )
        due, _, judge = min(times, default=(math.inf, 0, 0))
        return due, judge

    def _send(self) -> None:
        """Charge the calls that can leave, all in one write, and then start them."""
        leaving: list[_Task] = []
        if len(self.flying) >= self.options.workers or self._next()[0] > time.monotonic():
            return
        with self.ledger.transaction():
            while len(self.flying) + len(leaving) < self.options.workers:
                due, judge = self._next()
                now = time.monotonic()
                if due > now:
                    break
                task = heapq.heappop(self.waiting[judge])
                self.barren = max(0, self.barren - 1)
                if self.ledger.send(task.id):
                    leaving.append(
                        replace(task, sent=now, probe=self.pace[judge].sent(task.request, now))
                    )
                    continue
                self.ledger.close_requests(
                    [task.id], State.FAILED if task.request.attempt else State.CANCELLED
                )
                self.failed += bool(task.request.attempt)
        for task in leaving:
            future = workers.start(
                self.executor, self.attached.judges[task.call.judge], task.request
            )
            self.flying[future] = task
            future.add_done_callback(lambda _: self.ended.set())

    def _collect(self, wait: bool = True) -> None:
        """Wait a moment for calls to end, and record those that did."""
        can_send = len(self.flying) < self.options.workers and not self.halt
        pause = self._next()[0] - time.monotonic() if can_send else math.inf
        if wait and not any(future.done() for future in self.flying):
            self.ended.wait(min(max(pause, 0), 0.05))
        self.ended.clear()
        done = [future for future in self.flying if future.done()]
        if not done:
            return
        with self.ledger.transaction():
            unsettled = self.ledger.in_flight()
            for future in done:
                if self.flying[future].id in unsettled:  # Else recorded just before a Ctrl-C.
                    self._record(self.flying[future], self._reply(future))
        for future in done:
            del self.flying[future]
        # An answer can free money or a question. A goal that is met is looked at again at the end.
        self.drained &= self.issuer.reason != WAITING
        account = self.ledger.account()
        planner = self.issuer.planner
        held = "".join(
            f", waiting for {planner.judges[at]!r}" for at, pace in self.pace.items() if pace.since
        )
        self.bar.set_postfix_str(
            f"{self.answered} answered, {self.failed} failed{held}", refresh=False
        )
        self.bar.update(min(account.spent, account.budget) / UNITS - self.bar.n)

    def _reply(self, future: Future) -> Reply:
        request = self.flying[future].request
        error: BaseException | None
        if future.cancelled():
            error = RuntimeError("the executor cancelled the call")
        else:
            error = future.exception()
        if isinstance(error, KeyboardInterrupt):
            self.halt = INTERRUPTED
        if error is None:
            result = future.result()
        else:
            result = Reply(error=f"{type(error).__name__}: {error}")
        return checked_reply(result, request, self.issuer.planner.scale_of(request.judge))

    def _record(self, task: _Task, reply: Reply) -> None:
        """Settle one call, and then end its request or put it back."""
        now = time.monotonic()
        pace = self.pace[task.call.judge]
        name = task.request.judge
        cost = task.call.cost if reply.cost is None else to_units(reply.cost)
        if reply.fatal or (reply.trouble == UNREACHABLE and pace.last_answer == -math.inf):
            self.halt = f"judge {name!r} cannot be used: {reply.error}"
            reply = replace(reply, fatal=True)
        if cost > task.call.cost and hasattr(pace.judge, "worst_cost"):
            self._halt_for_overrun(task, cost)
        deferred = self._is_the_judges_fault(task, reply)
        pace.ended(reply, task.sent, task.probe, now)
        self.latency += (now - task.sent - self.latency) / 5
        retry = self._worth_retrying(task, reply)
        details = reply.input_tokens, reply.output_tokens, reply.raw, reply.error
        outcome = Outcome(
            task.id, cost, None if reply.value is None else float(reply.value), *details
        )
        self.ledger.record(
            [outcome], not (deferred or retry or reply.fatal), deferred and not reply.fatal
        )
        if reply.fatal:
            return
        if deferred:
            self._wait_for(name, pace, now)
            heapq.heappush(self.waiting[task.call.judge], replace(task, due=now))
        elif retry:
            backoff = min(self.options.backoff * 2**task.request.attempt, _LONGEST_BACKOFF)
            due = now + max(reply.retry_after, backoff)
            request = replace(task.request, attempt=task.request.attempt + 1)
            heapq.heappush(self.waiting[task.call.judge], replace(task, due=due, request=request))
        else:
            self._end(task, reply)

    def _halt_for_overrun(self, task: _Task, cost: int) -> None:
        """Stop at a bill above the worst case. Later runs hold twice it: it may not be the top."""
        name = task.request.judge
        overruns = self.ledger.get("overruns") or {}
        self.ledger.put("overruns", overruns | {name: max(2 * cost, overruns.get(name, 0))})
        self.halt = (
            f"judge {name!r} charged {cost / UNITS:g} for a call whose worst case was "
            f"{task.call.cost / UNITS:g}. Correct its prices, fee or reasoning_tokens."
        )

    def _is_the_judges_fault(self, task: _Task, reply: Reply) -> bool:
        """Tell whether a call met the judge's state, and so should wait and not count as failed.

        A server error is the question's fault only if it comes again while others are answered, or
        were until there were no others.
        """
        if reply.trouble in (None, RATE_LIMIT):
            return reply.trouble == RATE_LIMIT
        left = len(self.flying) + len(self.waiting[task.call.judge])
        since = -math.inf if self.drained and left <= _LAST_FEW else task.due
        return not (task.due > 0 and self.pace[task.call.judge].last_answer > since)

    def _worth_retrying(self, task: _Task, reply: Reply) -> bool:
        """Allow a request its retries, but an item no more than that between two answers."""
        shown = [
            (task.call.judge, item) for item in (task.call.first, task.call.second) if item >= 0
        ]
        if reply.trouble is None:
            for key in shown:
                self.failed_calls[key] = self.failed_calls[key] + 1 if reply.value is None else 0
        # The items' counts depend on timing, which an exact replay must not.
        tries = task.request.attempt + 1
        if not self.options.batch_size:
            tries = max(tries, *(self.failed_calls[key] for key in shown))
        return reply.value is None and reply.retry and tries <= self.options.retries

    def _wait_for(self, name: str, pace: Pace, now: float) -> None:
        """Say that a judge is held up, and stop if that has outlasted the user's patience."""
        if pace.since is None or pace.trouble is None:
            return
        limited = pace.trouble.trouble == RATE_LIMIT
        patience = self.options.patience
        state = "is rate-limited" if limited else "seems to be down"
        if max(now, pace.resume if pace.trouble.retry_after else 0) - pace.since > patience:
            self.halt = (
                self.halt
                or f"{name!r} {state} for longer than the patience of {patience:g} s: "
                f"{pace.trouble.error}"
            )
        elif (name, limited) not in self.warned:
            self.warned.add((name, limited))
            warn(
                f"Judge {name!r} {state} ({pace.trouble.error}). Its calls wait, "
                f"for up to {patience:g} s at a time."
            )

    def _end(self, task: _Task, reply: Reply) -> None:
        judge = task.call.judge
        failed = reply.value is None
        self.answered = self.answered + (not failed)
        self.failed = self.failed + failed
        self.streak[judge] = self.streak[judge] + 1 if failed else 0
        if self.streak[judge] >= _FAILURES_IN_A_ROW and not self.halt:
            self.halt = (
                f"{task.request.judge!r} failed {self.streak[judge]} times in a row: {reply.error}"
            )
        if failed and not self.options.batch_size:
            refused = [*self.issuer.failures().refused[judge].tolist(), False]
            useless = {
                t.id for t in self.waiting[judge] if refused[t.call.first] or refused[t.call.second]
            }
            self.ledger.close_requests(useless, State.CANCELLED)
            self.waiting[judge] = sorted(t for t in self.waiting[judge] if t.id not in useless)
