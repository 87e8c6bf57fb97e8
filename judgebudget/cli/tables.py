"""The commands that start from a table: rank, score and report."""

import contextlib
import sys
from argparse import Namespace
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

import judgebudget as jb
from judgebudget.cli import say, show
from judgebudget.cli.config import open_campaign
from judgebudget.data.checks import one_of, prices, top_size
from judgebudget.data.files import holds_comparisons
from judgebudget.diagnostics.comparison import default_k
from judgebudget.posterior.read import group, ids


def _mapping(assignments: list[list[tuple[str, str]]]) -> dict[str, Any] | None:
    return dict(pair for group_ in assignments for pair in group_) or None


def _fit(options: Namespace, ranking: bool, method: str) -> xr.DataTree:
    """Read the table that the options name, and fit the model that they describe."""
    text = {"encoding": options.encoding, "decimal": options.decimal}
    reading = {"failed": options.failed, "columns": _mapping(options.column), **text}
    model: Any
    if ranking:
        data = jb.read_comparisons(options.file, order_known=not options.no_position, **reading)
        covariates = [name for given in options.covariates for name in given.split(",")]
        model = jb.BradleyTerry(covariates, reference=options.reference)
    else:
        data = jb.read_scores(options.file, scale=options.scale, **reading)
        model = jb.ScoreModel(options.scale, options.judges_agree, options.reference)
    for judge in options.judge:
        one_of(judge, "judge", data["judge"].unique())
    if options.judge:
        data = data[data["judge"].isin(options.judge)]
    if costs := _mapping(options.costs):
        prices(costs, data["judge"].unique())
    items = jb.read_items(options.items, **text) if options.items else None
    if ranking and options.k is not None and items is None:
        top_size(options.k, pd.concat([data["first"], data["second"]]).nunique())
    if method == "nuts" or len(data) > (1_000_000 if ranking else 20_000):
        say(
            "fitting",
            f"{len(data):,} rows by {method}"
            + "; compiling can take a minute" * (method == "nuts"),
        )
    return model.fit(
        data, items, method=method, random_seed=options.seed, progressbar=sys.stderr.isatty()
    )


def _costs(options: Namespace) -> dict[str, float] | None:
    given = _mapping(options.costs)
    return given and dict(zip(given, prices(given, given).tolist()))


def _check_outputs(options: Namespace, *outputs: Any) -> None:
    """Refuse, before a long fit, to write over the input or into a folder that is not there."""
    inputs = {path.resolve() for path in (options.file, options.items) if path}
    for path in filter(None, outputs):
        if path.resolve() in inputs:
            raise jb.JudgeBudgetError(f"{path} is an input; write to another file.")
        if not path.parent.is_dir():
            raise jb.JudgeBudgetError(f"Cannot write {path}: there is no folder {path.parent}.")


def _readable(options: Namespace) -> Any:
    """Move the readable output to standard error when a CSV goes to standard output."""
    piped = "-" in (str(options.csv), str(options.plan_csv))
    return contextlib.redirect_stdout(sys.stderr if piped else sys.stdout)


def _write(
    options: Namespace, posterior: xr.DataTree, answer: pd.DataFrame, plan: pd.DataFrame | None
) -> None:
    if options.save:
        posterior.to_netcdf(options.save)
    if options.csv:
        show.export(answer.reset_index(), options.csv)
    if options.plan_csv and plan is not None:
        show.export(plan, options.plan_csv)


def rank(options: Namespace) -> None:
    """Print the top k and the judges' biases."""
    _check_outputs(options, options.save, options.csv, options.plan_csv)
    posterior, pairs = _fit(options, True, options.method), None
    k = default_k(posterior) if options.k is None else options.k
    answer = jb.top_k(posterior, k)
    if options.next is not None or options.plan_csv:
        count = 20 if options.next is None else options.next
        pairs = jb.next_pairs(
            posterior, k, count, rule=options.rule, costs=_costs(options), random_seed=options.seed
        )
    _write(options, posterior, answer, pairs)
    with _readable(options):
        show.ranking(posterior, answer, k)
        if pairs is not None:
            show.table("Next pairs, in the order to show them", pairs, index=False)


def score(options: Namespace) -> None:
    """Print the estimates and a plan."""
    _check_outputs(options, options.save, options.csv, options.plan_csv)
    if options.plan_csv and options.budget is None:
        raise jb.JudgeBudgetError("--plan-csv needs a --budget.")
    posterior = _fit(options, False, options.method)
    costs = _costs(options) or dict.fromkeys(ids(group(posterior, "posterior"), "judge"), 1.0)
    unit = "" if options.costs else " (no --costs were given, so a call costs 1)"
    answer = jb.estimates(posterior)
    plan = (
        None if options.budget is None else jb.allocate(posterior, costs, options.budget, options.p)
    )
    _write(options, posterior, answer, plan)
    with _readable(options):
        show.scores(posterior, answer)
        if plan is not None:
            show.table(
                f"Plan for a budget of {options.budget:g}{unit}",
                plan.sort_values("cost", ascending=False),
                30,
                False,
            )
            show.table("The plan by judge", plan.groupby("judge")[["calls", "cost"]].sum())
            now, then = jb.error_for_budget(posterior, costs, options.budget, options.p)["error"]
            print(
                f"It costs {plan['cost'].sum():g}, and should take the error from "
                f"{now:.3g} to {then:.3g}."
            )
        if options.target_error is not None:
            needed = jb.budget_for_error(posterior, costs, options.target_error, options.p)
            needed = float(f"{needed:.3g}")
            print(f"The target error needs a further budget of {needed:,g}{unit}.")


def report(options: Namespace) -> None:
    """Write a report from a table, a saved posterior or a ledger."""
    _check_outputs(options, options.out)
    with options.file.open("rb") as file:
        magic = file.read(6)
    campaign, fit, other = None, None, None
    if magic == b"SQLite" or options.file.suffix == ".toml":
        campaign = open_campaign(options.file)
        fit = partial(campaign.fit, random_seed=options.seed)
    elif not magic.startswith(b"\x89HDF"):
        fit = partial(
            _fit,
            options,
            holds_comparisons(options.file, _mapping(options.column), options.encoding),
        )
    posterior = fit(options.method) if fit else jb.load_posterior(options.file)
    if isinstance(options.compare, str):
        other = jb.load_posterior(options.compare)
    elif options.compare:
        if fit is None:
            raise jb.JudgeBudgetError(
                "With a saved posterior, --compare needs the other one's file."
            )
        other = fit("nuts" if options.method == "laplace" else "laplace")
    planning = {"k": options.k, "costs": _costs(options), "budget": options.budget}
    jb.write_report(posterior, options.out, compare_with=other, campaign=campaign, **planning)
    print(f"Wrote {options.out}")
