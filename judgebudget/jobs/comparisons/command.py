"""The command `rank`."""

from argparse import Namespace
from typing import Any

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.acquisition import expected_recall
from judgebudget.acquisition.membership import default_k
from judgebudget.cli import show, tables
from judgebudget.data.checks import top_size
from judgebudget.data.readers import of_criterion
from judgebudget.data.table import Table
from judgebudget.errors import warn
from judgebudget.jobs.comparisons.audit import audit_bias

# The column by which this job's answer is known.
ANSWER_COLUMN = "p_top_k"


def recognises(table: Table) -> bool:
    """Tell whether a table that has this job's columns is for this job."""
    return True


def suggest(posterior: xr.DataTree, count: int, options: Namespace) -> pd.DataFrame:
    """Return the pairs that would tell most about the best system."""
    return jb.next_pairs(posterior, 1, count, costs=tables.costs(options), random_seed=options.seed)


def fit(options: Namespace, method: str) -> xr.DataTree:
    """Read the table that the options name, and fit the model that they describe."""
    data = tables.read(options, jb.read_comparisons, order_known=not options.no_position)
    data = of_criterion(data, getattr(options, "criterion", None))
    if options.k is not None and not options.items:
        top_size(options.k, pd.concat([data["first"], data["second"]]).nunique())
    return tables.fit(
        options,
        jb.BradleyTerry(tables.covariates(options), reference=options.reference),
        data,
        method,
        tables.items(options),
    )


def describe_answer(posterior: xr.DataTree, answer: pd.DataFrame, k: int, **_: Any) -> None:
    """Print the top k, its nearest rivals, the judges' biases and the assumptions."""
    show.table(
        f"Top {k} of {len(answer):,} (expected recall "
        f"{expected_recall(posterior, k):.2f}; 90% intervals)",
        answer[:k],
        k,
    )
    show.table("Nearest rivals", answer[k : k + 3])
    audit = audit_bias(posterior, k)
    if len(audit.effects):
        effects = audit.effects.assign(per_unit=audit.effects["per_unit"].map("{:.3g}".format))
        effects = effects if audit.ranking is not None else effects.drop(columns="per_unit")
        show.table(
            "Judges' biases, in logits: for the first position, or for one sd of a covariate",
            effects,
        )
    if audit.ranking is not None and len(audit.ranking) > k:
        show.table(f"The top {k} with and without the correction", audit.ranking)
    show.paragraph(" ".join(jb.assumptions(posterior)))
    if audit.warning:
        warn(audit.warning)


def rank(options: Namespace) -> None:
    """Print the top k and the judges' biases."""
    tables.check_outputs(options, options.save, options.csv, options.plan_csv)
    posterior, pairs = fit(options, options.method), None
    k = default_k(posterior) if options.k is None else options.k
    answer = jb.top_k(posterior, k)
    if options.next is not None or options.plan_csv:
        count = 20 if options.next is None else options.next
        pairs = jb.next_pairs(
            posterior,
            k,
            count,
            rule=options.rule,
            costs=tables.costs(options),
            random_seed=options.seed,
        )
    tables.write(options, posterior, answer, pairs)
    with tables.readable(options):
        describe_answer(posterior, answer, k)
        if pairs is not None:
            show.table("Next pairs, in the order to show them", pairs, index=False)
