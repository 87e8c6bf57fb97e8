"""A program written against the last release keeps working."""

import json
from pathlib import Path

import pandas as pd
import pytest
import released
from pandas.testing import assert_frame_equal

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = {
    path.stem: json.loads(path.read_text()) for path in sorted(FIXTURES.glob("released_*.json"))
}
RELEASED = RELEASES["released_d431819"]


@pytest.mark.parametrize("release", RELEASES)
def test_names_and_arguments(release):
    now = released.signatures()
    for name, before in RELEASES[release]["signatures"].items():
        by_name = {argument[0]: argument for argument in now[name]}
        for position, (argument, kind, default) in enumerate(before):
            assert by_name[argument][1] == kind, (name, argument)
            assert "_empty" in default or by_name[argument][2] == default, (name, argument)
            if kind == "POSITIONAL_OR_KEYWORD":
                assert now[name][position][0] == argument, name
        added = by_name.keys() - {argument[0] for argument in before}
        assert not [argument for argument in added if "_empty" in by_name[argument][2]], name


@pytest.mark.parametrize("release", RELEASES)
def test_flags(release):
    now = released.flags()
    for command, flags in RELEASES[release]["flags"].items():
        assert set(flags) <= set(now[command]), command


def test_seeded_results():
    """The release chose pairs without `quality_coef`, so those of an anchored fit were wrong."""
    now = released.results()
    corrected = {f"anchored: {rule}" for rule in ("value", "boundary", "global")}
    for name in RELEASED["results"].keys() - corrected:
        tables = (pd.DataFrame(rows) for rows in (now[name], RELEASED["results"][name]))
        assert_frame_equal(*tables, rtol=1e-5, atol=1e-7, obj=name)
