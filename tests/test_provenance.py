"""A study is stale when code that it ran has changed, and only then."""

import provenance
import pytest
from run import JOBS, is_picked, studies

SOURCE = """
import os
LIMIT = 1

def used():
    return 2

class Model:
    def fit(self):
        return 3

    def plot(self):
        return 4
"""


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("LIMIT = 1", "LIMIT = 9", True),
        ("return 2", "return 9", True),
        ("return 3", "return 9", True),
        ("return 4", "return 9", False),
        ("import os", "import sys  # A comment.", False),
    ],
)
def test_only_what_ran_counts(old, new, is_stale, tmp_path):
    codes = set()
    for source in (SOURCE, SOURCE.replace(old, new)):
        (tmp_path / "code.py").write_text(source)
        codes.add(provenance.fingerprint(tmp_path / "code.py", ["used", "Model.fit"]))
    assert (len(codes) > 1) == is_stale


def test_a_name_picks_a_study_or_a_jobs_studies():
    def picked(*names):
        return {study for script, study in studies() if is_picked(script, study, names)}

    assert picked("label_worth") == {"label_worth"}
    assert {"blocking", "false_verdicts"} <= picked("gate") < picked()
    assert {*" ".join(JOBS.values()).split()} <= {script.stem for script, _ in studies()}
