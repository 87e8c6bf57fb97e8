"""Run each study whose result is not of the present code, so a second call resumes the first."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from provenance import why_stale


def studies():
    """Yield each script with each study that it names in its call of `main`."""
    for script in sorted(Path(__file__).parent.glob("*.py")):
        for names in re.findall(r"^    main\(([^)]*)\)", script.read_text(), re.MULTILINE):
            yield from ((script, name) for name in re.findall(r"\w+", names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stale", action="store_true", help="only list them, and say why")
    only_list = parser.parse_args().stale
    for script, study in studies():
        if reason := why_stale(study):
            print(f"{script.stem}.{study}: {reason}", flush=True)
            if not only_list:
                subprocess.run([sys.executable, script, study], check=True)
