"""Run each study whose result is not of the present code, so a second call resumes the first."""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from provenance import why_stale

# These spend minutes waiting for a mock server, and hardly use a core, so they run beside the rest.
WAITING = ("rate_limits", "outages")


def studies():
    """Yield each script with each study that it names in its call of `main`."""
    for script in sorted(Path(__file__).parent.glob("*.py")):
        for names in re.findall(r"^    main\(([^)]*)\)", script.read_text(), re.MULTILINE):
            yield from ((script, name) for name in re.findall(r"\w+", names))


def failures(some):
    """Run these studies in turn, and return the names of those that failed."""
    return [
        study
        for script, study in some
        if subprocess.run([sys.executable, script, study], check=False).returncode
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stale", action="store_true", help="only list them, and say why")
    only_list, beside, in_turn = parser.parse_args().stale, [], []
    for script, study in studies():
        if reason := why_stale(study):
            print(f"{script.stem}.{study}: {reason}", flush=True)
            (beside if study in WAITING else in_turn).append((script, study))
    if not only_list:
        with ThreadPoolExecutor(2) as pool:
            failed = [study for found in pool.map(failures, (beside, in_turn)) for study in found]
        sys.exit(f"These studies failed: {', '.join(failed)}" if failed else 0)
