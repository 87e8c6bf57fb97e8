"""Run each study whose result is not of the present code, so a second call resumes the first.

A name picks one study, which is then run in any case; or the stale ones of a job or a script.
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from provenance import why_stale

# These spend minutes waiting for a mock server, and hardly use a core, so they run beside the rest.
WAITING = ("rate_limits", "outages")

# The scripts that are about each job. The others serve them all.
JOBS = {
    "systems": "ablations campaigns estimands judge_choice random_worlds systems terms tries",
    "gate": "changes flattery gates ordinary_runs",
    "trend": "histories history_speed judge_alarms recorded_histories",
    "scores": "features inference panels scores",
    "comparisons": "comparisons features inference panels replays votes",
}


def studies():
    """Yield each script with each study that it names in its call of `main`."""
    for script in sorted(Path(__file__).parent.glob("*.py")):
        for names in re.findall(r"^    main\(([^)]*)\)", script.read_text(), re.MULTILINE):
            yield from ((script, name) for name in re.findall(r"\w+", names))


def is_picked(script, study, names):
    scripts = {part for name in names for part in JOBS.get(name, name).split()}
    return not names or study in names or script.stem in scripts


def failures(some):
    """Run these studies in turn, and return the names of those that failed."""
    return [
        study
        for script, study in some
        if subprocess.run([sys.executable, script, study], check=False).returncode
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"studies, scripts, or any of: {', '.join(JOBS)}")
    parser.add_argument("--stale", action="store_true", help="only list them, and say why")
    options = parser.parse_args()
    known = {*JOBS, *(name for script, study in studies() for name in (script.stem, study))}
    unknown = set(options.names) - known
    if unknown:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")

    beside, in_turn = [], []
    for script, study in studies():
        reason = why_stale(study) if is_picked(script, study, options.names) else None
        if study in options.names and not options.stale:
            reason = reason or "it was named"
        if reason:
            print(f"{script.stem}.{study}: {reason}", flush=True)
            (beside if study in WAITING else in_turn).append((script, study))
    if not options.stale:
        with ThreadPoolExecutor(2) as pool:
            failed = [study for found in pool.map(failures, (beside, in_turn)) for study in found]
        sys.exit(f"These studies failed: {', '.join(failed)}" if failed else 0)
