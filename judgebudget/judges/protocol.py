"""What a judge is asked and what it answers.

A judge is any callable on one `Request`. It may also have:

- ``deterministic``: true if a repeat would give the same answer;
- ``instant``: true if it answers at once, so that planning during its calls gains nothing;
- ``settings``: a dict of what shapes its answers, which may not change within a campaign;
- ``show``: the names of the request's `columns` that it reads, which are then part of the question;
- ``worst_cost(request)``: the most that a call can cost;
- ``typical_cost(request)``: what it is likely to cost;
- ``seconds_a_call(request)``: the least time from this call to the next;
- ``caution``: something to tell the user before a run;
- ``stock``: how often it can answer each `Request.question`; others, never.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from frozendict import frozendict

from judgebudget.io.checks import as_float
from judgebudget.io.table import grade
from judgebudget.io.tidy import outcome

RATE_LIMIT, OUTAGE, UNREACHABLE = "rate limit", "outage", "unreachable"

type Judge = Callable[["Request"], Any]
# An error that starts so is the question's own, and asking again would only buy it again.
REFUSED, TOO_LARGE = "refused: ", "too large: "


@dataclass(frozen=True)
class Request:
    """One question for one judge. Fields can be read as attributes or as ``request["item"]``.

    Attributes
    ----------
    request_id : int
    judge : str
    item, text : str or None
        The item to score, and its text.
    first, second, first_text, second_text : str or None
        The pair to compare, in the order to show them, and their texts.
    prompt : str or None
        The task that the texts answer.
    repeat : int
        How often this judge has been asked this very question before.
    attempt : int
        How many calls for this request have failed.
    system, prompt_id : str or None
        In a campaign over answers, the system to score, which is the `item` too, and the prompt's
        id. `first` and `second` are then systems.
    reference_answer : str or None
        An answer that is known to be good.
    columns, second_columns : mapping
        The further columns of the answer or item, such as context; and those of a pair's second.

    Examples
    --------
    >>> Request(1, "mini", first="x", second="y").question
    ('x', 'y')
    """

    request_id: int
    judge: str
    item: str | None = None
    text: str | None = None
    first: str | None = None
    second: str | None = None
    first_text: str | None = None
    second_text: str | None = None
    prompt: str | None = None
    repeat: int = 0
    attempt: int = 0
    system: str | None = None
    prompt_id: str | None = None
    reference_answer: str | None = None
    columns: Mapping[str, str] = frozendict()
    second_columns: Mapping[str, str] = frozendict()

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    @property
    def question(self) -> tuple[Any, ...]:
        """The item, or the ordered pair. An answer is its (system, prompt_id)."""
        names = [name for name in (self.item, self.first, self.second) if name is not None]
        return tuple(name if self.prompt_id is None else (name, self.prompt_id) for name in names)


@dataclass(frozen=True)
class Reply:
    """The full outcome of one call. A judge may return a bare value instead.

    Attributes
    ----------
    value : float or str or None
        A score; or "first", "second", "tie" or P(first wins).
    cost : float, optional
        What the call cost. The default is what was reserved for it.
    raw : str, optional
        The judge's own words.
    input_tokens, output_tokens : int, optional
    error : str, optional
        Why there is no value.
    retry : bool
        Whether another call could succeed.
    retry_after : float
        Seconds to wait at least before it.
    fatal : bool
        Whether no call to this judge can succeed, so that the run should stop.
    trouble : {"rate limit", "outage", "unreachable"}, optional
        The judge's state, if that and not the question is why there is no value. The request then
        waits, and is not counted as failed. A judge that was never reachable stops the run.
    billed : bool
        Whether the cost is the provider's own figure.

    Examples
    --------
    >>> def by_length(request):
    ...     return Reply(len(request.text) % 5 + 1, cost=0.001)
    >>> by_length(Request(1, "mine", item="x", text="Paris.")).value
    2
    """

    value: float | str | None = None
    cost: float | None = None
    raw: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None
    retry: bool = True
    retry_after: float = 0.0
    fatal: bool = False
    trouble: str | None = None
    billed: bool = False


def checked_reply(result: Any, request: Request, scale: tuple[float, float] | None) -> Reply:
    """Turn what a judge returned into a reply with a score or P(first wins), or with an error."""
    reply = result if isinstance(result, Reply) else Reply(result)
    counts = {
        name: as_float(getattr(reply, name)) for name in ("cost", "input_tokens", "output_tokens")
    }
    sound: dict[str, Any] = {name: v if 0 <= v < 1e9 else None for name, v in counts.items()}
    reply = replace(reply, **sound)
    if reply.error is not None or reply.trouble is not None:
        return replace(reply, value=None, error=reply.error or reply.trouble)
    value = as_float(reply.value)
    if request.item is not None:
        low, high = scale or (-np.inf, np.inf)
        if np.isnan(value):
            value = grade(reply.value)
        problem = "a score" + (f" from {low:g} to {high:g}" if scale else "")
    else:
        low = 0
        high = 1
        problem = "first, second, tie or a probability"
        if isinstance(reply.value, str):
            value = outcome(reply.value)
            if np.isnan(value) and reply.value in (request.first, request.second):
                value = float(reply.value == request.first)
    if np.isfinite(value) and low <= value <= high:
        return replace(reply, value=value)
    error = f"{repr(reply.value)[:80]} is not {problem}"
    return replace(reply, value=None, raw=reply.raw or str(reply.value), error=error)
