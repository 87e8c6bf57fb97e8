"""Which bias terms the verdicts identify, and the assumptions that stand in for the rest."""

from collections import Counter

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.linalg import lsqr

from judgebudget.errors import listing
from judgebudget.models.comparisons.data import ComparisonData
from judgebudget.models.comparisons.rows import separate_groups

DATA, REFERENCE, PRIOR = "data", "reference", "prior"


def _varies_within_items(data: ComparisonData, rows: np.ndarray, column: np.ndarray) -> bool:
    """Tell whether a column of the design differs from every difference of item effects."""
    design = data.design
    observed = data.rows
    rows = rows[:: max(1, len(rows) // 200_000)]
    ends = design.item_index[np.concatenate([observed.first[rows], observed.second[rows]])]
    count = len(rows)
    signs = np.repeat([1.0, -1.0], count)
    where = np.tile(np.arange(count), 2)
    design = coo_array((signs, (where, ends)), (count, len(design.items))).tocsr()
    return count > 0 and lsqr(design, column[rows], atol=1e-9, btol=1e-9)[3] > 1e-3 * np.sqrt(count)


def covariate_sources(data: ComparisonData) -> np.ndarray:
    """Say for each judge and covariate what identifies the bias: data, reference or prior."""
    rows = data.rows
    design = data.design
    a = design.item_index[rows.first]
    b = design.item_index[rows.second]
    # A row's own share of a covariate is what item effects cannot explain, except by chance.
    within = np.abs(rows.difference - design.item_x[a] + design.item_x[b]) > 1e-6
    anchored = data.trusted[rows.judge].any()
    sources = np.full((len(design.judges), len(design.covariates)), PRIOR, dtype=object)
    for j in np.unique(rows.judge):
        of_judge = np.flatnonzero(rows.judge == j)
        for m, column in enumerate(rows.difference.T):
            if anchored:
                sources[j, m] = REFERENCE
            elif within[of_judge, m].any() and _varies_within_items(data, of_judge, column):
                sources[j, m] = DATA
    return sources


def position_sources(data: ComparisonData) -> list[str]:
    """Say for each judge whether the orders shown tell position apart from quality."""
    rows = data.rows
    of_judges = (np.flatnonzero(rows.judge == j) for j in range(len(data.design.judges)))
    return [DATA if _varies_within_items(data, r, rows.order_known) else PRIOR for r in of_judges]


def never_met(data: ComparisonData) -> str | None:
    """Name the groups of items that no verdict connects, if there are several."""
    groups = separate_groups(data.rows, data.design)
    if data.design.prompt is not None:  # Answers to different prompts are not meant to meet.
        prompt = dict(zip(data.design.items, data.design.prompt))
        parts = Counter(prompt[group[0]] for group in groups)
        groups = [group for group in groups if parts[prompt[group[0]]] > 1]
    if len(groups) < 2:
        return None
    named = "; ".join(f"[{listing(group, 4)}]" for group in groups[:5])
    if len(groups) > 5:
        named += "; ..."
    return (
        f"{len(groups)} groups of items never met: {named}. "
        "Only the prior ranks one group against another, until a pair bridges them."
    )


def unidentified(data: ComparisonData) -> str | None:
    """Name the covariates whose correction rests on the prior, if there are any."""
    if not data.design.covariates:
        return None
    by_prior = (covariate_sources(data) == PRIOR).all(axis=0)
    if not by_prior.any():
        return None
    names = listing(np.array(data.design.covariates)[by_prior])
    return (
        f"The correction for {names} assumes that it is unrelated to true quality. It is fixed for "
        "each item, so no number of these verdicts can test that; if it does signal quality, the "
        "correction makes the ranking worse. Trusted verdicts (reference=) can settle it."
    )


def unsupported(data: ComparisonData) -> str:
    """State what a correction without a reference rests on."""
    return unidentified(data) or (
        f"The correction assumes that the effect of {listing(data.design.covariates)} on the "
        "judges is a bias. The verdicts show that judges respond to it, not that they are wrong "
        "to: people may like it too. Trusted verdicts (reference=) can settle it."
    )
