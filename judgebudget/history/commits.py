"""The git commit that a record belongs to, and its date."""

import os
import subprocess

# Where continuous integration names the commit that it runs on.
_COMMIT_VARIABLES = ("GITHUB_SHA", "CI_COMMIT_SHA")


def current() -> str | None:
    """Return the commit of the CI job or of the working directory, if there is one."""
    of_job = next(filter(None, map(os.environ.get, _COMMIT_VARIABLES)), None)
    return of_job or _git("rev-parse", "HEAD")


def date_of(commit: str | None) -> str | None:
    """Return a commit's date, if git knows it here."""
    if commit is None:
        return None
    return _git("show", "--no-patch", "--format=%cI", "--end-of-options", f"{commit}^{{commit}}")


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
