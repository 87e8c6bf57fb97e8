"""What would decide an open check, of the things that are within a team's reach."""

from judgebudget.decisions.differences import Check
from judgebudget.decisions.gate.checks import POWER, GateSettings
from judgebudget.decisions.standings.draws import Standings
from judgebudget.decisions.standings.power import REACH, Goal, SampleSize
from judgebudget.errors import JudgeBudgetError
from judgebudget.wording import printable

# An estimate within this share of the margin from it would ask for a run of any size at all.
_NEAR_THE_MARGIN = 0.25


def what_would_decide(
    check: Check, fit: Standings, settings: GateSettings
) -> tuple[list[str], SampleSize | None]:
    """Return the advice as clauses, and the size of the run that it is about.

    A run is sized for the estimate or, where that is out of reach, for equal systems.
    """
    flaw = fit.flaw(settings.new)
    if flaw:
        return [flaw], None
    old = settings.old if check.kind == "margin" else None
    rooms = {}
    if not (old and abs(check.room) < _NEAR_THE_MARGIN * check.limit):
        rooms["if the estimate holds"] = check.room
    if old and check.limit and check.room > -_NEAR_THE_MARGIN * check.limit:
        rooms["if the two are really equal"] = check.limit
    sizes = []
    for supposed, room in rooms.items():
        try:
            size = fit.size(
                settings.new, old, check.difference, Goal(abs(room), POWER, settings.to_pass)
            )
        except JudgeBudgetError:  # The draws are a user's own.
            return ["more data would tell"], None
        if size is None:
            continue
        sizes.append(size)
        ways = _within_reach(size, check.difference.prompts)
        if ways:
            outcome = "a pass" if room > 0 else "a fail"
            advice = f"{supposed}, {', or '.join(ways)} would likely give {outcome}"
            return [f"{size.limit} are the limit, and {advice}", *_rerun(fit, old, size)], size
    if not sizes:
        advice = "give a margin" if old and not check.limit else "reconsider it"
        return [
            f"the estimate is so near the limit that no size of run would do, so {advice}"
        ], None
    out_of_reach = (
        f"{sizes[0].limit} are the limit, and {next(iter(rooms))}, a verdict is out of reach, "
        f"even with {REACH} times as many"
    )
    return [out_of_reach, *_rerun(fit, old, sizes[0])], sizes[0]


def _within_reach(size: SampleSize, prompts: int) -> list[str]:
    """Name the reruns, and the further prompts and labels, that would each do."""
    lacking = {"prompts": size.more_prompts, "labels": size.more_labels}
    at_hand = {"prompts": prompts, "labels": size.labels - size.more_labels}
    ways = []
    if not any(lacking.values()):  # The run is large enough for that, and its luck was bad.
        lacking[size.limit] = max(at_hand[size.limit], 10)
    elif size.runs:
        ways.append(f"{size.runs} runs of each on these prompts")
    # Where there are hardly any labels yet, a hundred are within reach too.
    if all(at_hand[name] + n <= REACH * max(at_hand[name], 10) for name, n in lacking.items()):
        more = " and ".join(f"{_rounded(n):,} more {name}" for name, n in lacking.items() if n)
        ways.append(f"about {more}")
    return ways


def _rerun(fit: Standings, old: str | None, size: SampleSize) -> list[str]:
    """Ask for the one rerun that tells run-to-run noise from a real difference."""
    if old and fit.run_once and size.limit == "prompts":
        return [f"one rerun of {printable(old)} would show whether more runs can help"]
    return []


def _rounded(count: int) -> int:
    """Round up to two significant digits."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    return -(-count // unit) * unit
