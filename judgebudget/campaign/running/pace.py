"""How fast one judge may be called: its stated limits, and what its refusals and outages show."""

import math
from collections import deque

from judgebudget.judges.protocol import RATE_LIMIT, Judge, Reply, Request

# Calls are spaced a little wider than a stated limit, since they do not arrive evenly.
_MARGIN = 1.03
# Each rate limit widens the gap between calls by this much, and each answer narrows it again.
_WIDER, _NARROWER, _LEAST_GAP = 1.3, 0.99, 0.02
# The longest waits between probes: of a rate limit, and of an outage with free or paid probes.
_LONGEST = {"limit": 1.5, "free": 5, "paid": 30}
# One server error is often chance. This many in a row are an outage.
_OUTAGE = 2


class Pace:
    """One judge's state in a run. Times are those of `time.monotonic`.

    While `since` is set the judge is in trouble, and gets one call at a time: the probe.
    """

    def __init__(self, judge: Judge, backoff: float, now: float) -> None:
        self.judge = judge
        self.backoff = backoff
        self.started = now
        self.since: float | None = None
        self.trouble: Reply | None = None
        self.next_call = self.resume = self.noticed = self.last_answer = -math.inf
        self.gap = 0.0
        self.streak = 0
        self.probes = 0
        self.answers: deque[float] = deque()
        # A judge that bills by itself starts with one call, which shows a wrong key or price.
        self.on_trial = hasattr(judge, "worst_cost")
        self.probing = False

    @property
    def ready_at(self) -> float:
        """The time from which the next call may leave."""
        return math.inf if self.probing else max(self.next_call, self.resume)

    def sent(self, request: Request, now: float) -> bool:
        """Note that a call leaves, and return whether it is a probe."""
        stated = getattr(self.judge, "seconds_a_call", lambda _: 0)(request) * _MARGIN
        self.next_call = now + max(stated, self.gap)
        self.probing = self.on_trial or self.since is not None
        return self.probing

    def ended(self, reply: Reply, sent: float, probe: bool, now: float) -> None:
        """Note how a call ended that left at the time `sent`."""
        self.probing &= not probe
        self.on_trial &= not probe
        if reply.trouble is None:
            self.answers.append(now)
            self.gap *= _NARROWER
            # A slow call that left before the trouble began does not show that it is over.
            if sent >= self.noticed:
                self.since = None
                self.streak = 0
                self.probes = 0
                self.last_answer = now
            return
        self.trouble = reply
        self.streak = self.streak + 1
        self.resume = max(self.resume, now + reply.retry_after)
        limited = reply.trouble == RATE_LIMIT
        if self.since is None and (limited or self.streak >= _OUTAGE or probe):
            self.since = self.noticed = now
            if limited:
                self.gap = self._wider_gap(now)
        elif not probe:
            return
        self.probes += 1
        if not reply.retry_after:
            self.resume = max(self.resume, now + self._pause(reply))

    def _pause(self, reply: Reply) -> float:
        """Return the wait before the next probe, which doubles with each one."""
        if reply.trouble == RATE_LIMIT:
            first = max(self.gap / 3, _LEAST_GAP)
            longest = _LONGEST["limit"]
        else:
            first = max(self.backoff, 1e-3)
            longest = _LONGEST["free" if reply.cost == 0 else "paid"]
        return min(first * 2 ** min(self.probes - 1, 30), longest)

    def _wider_gap(self, now: float) -> float:
        """Slow down, but never below the rate that the last minute has shown to be allowed."""
        while self.answers and self.answers[0] < now - 60:
            self.answers.popleft()
        shown = min(now - self.started, 60) / max(len(self.answers), 1)
        return min(max(self.gap * _WIDER, _LEAST_GAP), 0.95 * shown)
