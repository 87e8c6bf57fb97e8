"""Shared by the benchmarks: where files go, running seeds in parallel, and summaries."""

import argparse
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import provenance

import judgebudget as jb

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
FIGURES = ROOT / "docs" / "figures"
TIDY = Path(os.environ.get("JUDGEBUDGET_TIDY", ROOT.parent / "shared" / "data" / "tidy"))
# Defaults are tuned with other values of FRESH, so the reported seeds have not been looked at.
FRESH = int(os.environ.get("FRESH", 1229))
# For studies that fit thousands of tables. The ends of an interval then err by a tenth of an sd.
DRAWS = 400

warnings.simplefilter("ignore", jb.JudgeBudgetWarning)


def _watched(function, case):
    return function(**case), provenance.functions_run


def over(function, cases):
    """Call `function(**case)` for each case; each call returns rows, which get the case's keys."""
    workers = int(os.environ.get("WORKERS", os.cpu_count()))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        results = list(pool.map(partial(_watched, function), cases))
    provenance.functions_run.update(*(functions for _, functions in results))
    return pd.DataFrame([case | row for case, (rows, _) in zip(cases, results) for row in rows])


def mean_and_se(table, by, columns):
    groups = table.groupby(by, sort=False, dropna=False)[columns]
    return groups.mean().join(groups.sem().add_suffix("_se")).reset_index()


def ratio(errors, baselines):
    """Return the root of the ratio of two mean squared errors, and its standard error."""
    errors, baselines = np.asarray(errors), np.asarray(baselines)
    value = errors.mean() / baselines.mean()
    se = (errors - value * baselines).std(ddof=1) / baselines.mean() / np.sqrt(len(errors))
    return np.sqrt(value), se / (2 * np.sqrt(value))


def main(*studies):
    """Run the studies named on the command line, or all, and save each one's table."""
    named = {study.__name__: study for study in studies}
    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", help=f"any of: {', '.join(named)}")
    parser.add_argument("--seeds", type=int, help="another number of seeds; nothing is saved")
    options = parser.parse_args()
    for name in options.studies or named:
        provenance.watch()
        start = time.perf_counter()
        table = named[name](*[options.seeds] if options.seeds else [])
        print(f"\n{name}\n{table.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
        if not options.seeds:
            RESULTS.mkdir(exist_ok=True)
            table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4g")
            provenance.record(name, time.perf_counter() - start)
