"""Shared by the benchmarks: where files go, running seeds in parallel, and summaries."""

import argparse
import atexit
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import provenance

import judgebudget as jb

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
FIGURES = ROOT / "docs" / "figures"
TIDY = Path(os.environ.get("JUDGEBUDGET_TIDY", ROOT.parent / "shared" / "data" / "tidy"))
RELEASE = "6cdc891"
# Defaults are tuned with other values of FRESH, so the reported seeds have not been looked at.
FRESH = int(os.environ.get("FRESH", 1227))

warnings.simplefilter("ignore", jb.JudgeBudgetWarning)


@cache
def released_source():
    """Unpack the last release's package, and return its folder."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", RELEASE, "judgebudget"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def _watched(function, case):
    return function(**case), provenance.files_run


def over(function, cases, released=False):
    """Call `function(**case)` for each case; each call returns rows, which get the case's keys.

    With `released`, the calls are made in new processes that import the last release.
    """
    context = multiprocessing.get_context("spawn" if released else "fork")
    path, sys.path[:0] = list(sys.path), [released_source()] if released else []
    try:
        with ProcessPoolExecutor(int(os.environ.get("WORKERS", os.cpu_count())), context) as pool:
            results = list(pool.map(partial(_watched, function), cases))
        provenance.files_run.update(*(files for _, files in results))
        return pd.DataFrame([c | row for c, (rows, _) in zip(cases, results) for row in rows])
    finally:
        sys.path[:] = path


def beside_release(function, cases):
    """Run the cases with this code and with the last release, told apart by the column method."""
    runs = {"ours": over(function, cases), RELEASE: over(function, cases, released=True)}
    return pd.concat(of_method.assign(method=name) for name, of_method in runs.items())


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
