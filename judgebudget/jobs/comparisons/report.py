"""What a report on comparisons says: the answer, what to ask next, and the judges."""

from typing import Any

import xarray as xr

from judgebudget import plots
from judgebudget.acquisition import expected_recall, next_pairs, top_k
from judgebudget.acquisition.membership import default_k
from judgebudget.data.export import printable
from judgebudget.diagnostics.context import FitContext
from judgebudget.jobs.comparisons.audit import audit_bias
from judgebudget.posterior.read import group
from judgebudget.report.blocks import Section


def sections(
    posterior: xr.DataTree, k: int | None, costs: Any, **_: Any
) -> tuple[str, list[Section]]:
    """Return the title and the first sections for a ranking."""
    k = default_k(posterior) if k is None else k
    answer, following, judges = map(Section, ("The answer", "What to ask next", "The judges"))
    table, recall = top_k(posterior, k), expected_recall(posterior, k)
    names = ", ".join(printable(name) for name in table.index[: min(k, 10)]) + ", …" * (k > 10)
    answer.text(f"The top {k}: {names}.", "lead")
    answer.text(
        f"About {recall * k:.1f} of these {k} are expected to be in the true top {k} "
        f"(expected recall {recall:.2f})."
    )
    audit = audit_bias(posterior, k) if FitContext(posterior).model else None
    if audit and audit.warning:
        answer.text(audit.warning, "warning")
    answer.table(table, most=k + 5)
    rows = min(len(table), max(40, 2 * k))
    answer.figure("Qualities in logits", plots.plot_estimates, posterior, k, rows=rows)
    rows = min(len(table), max(25, k + 5))
    answer.figure("Rank probabilities", plots.plot_rank_probabilities, posterior, k, rows=rows)

    pairs = next_pairs(posterior, k, 10, costs=costs, random_seed=0)
    following.text(
        "These pairs would tell most about the top for their price. Show them in this order."
        + " No prices were given, so all judges are taken to cost the same." * (costs is None)
    )
    following.table(pairs, index=False)
    if not audit or audit.effects.empty:
        judges.text("No bias terms are recorded for this model.")
        return f"The top {k}", [answer, following, judges]
    judges.text(
        "Biases are in logits: for being shown first, or for one standard deviation of a "
        "covariate. "
        "“Per unit” is for one of the covariate's own units."
    )
    judges.table(audit.effects.assign(per_unit=audit.effects["per_unit"].map("{:.3g}".format)))
    judges.figure("Each judge's biases", plots.plot_biases, posterior, rows=len(audit.effects))
    if audit.ranking is not None:
        judges.text(f"The top {k} with and without the correction for covariates:")
        judges.table(audit.ranking)
    if "sharpness" in (draws := group(posterior, "posterior")):
        judges.text(
            "Sharpness scales a judge's view of quality; its quirks are its own "
            "opinions, in logits."
        )
        own = draws[[name for name in ("sharpness", "quirk_spread") if name in draws]]
        judges.table(own.median(("chain", "draw")).to_dataframe())
    return f"The top {k}", [answer, following, judges]
