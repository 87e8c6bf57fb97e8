"""What a report and the terminal say of a fit's features."""

import xarray as xr

from judgebudget.decisions.features import feature_shares
from judgebudget.display import terminal
from judgebudget.display.blocks import Section

_HEADING = "The share of the differences between items that each feature explains"


def sections(posterior: xr.DataTree) -> list[Section]:
    """Return the report's section, if the fit has features."""
    shares = feature_shares(posterior)
    if shares.empty:
        return []
    section = Section("What is known of the items")
    section.text(f"{_HEADING}, as the judges see them.")
    if "gap_spread" in shares:
        section.text("gap_spread is how far the reference's view of like items is from theirs.")
    percent = dict.fromkeys(("share", "lower", "upper"), "{:.0%}".format)
    section.table(shares.assign(**shares.transform(percent)))
    return [section]


def print_shares(posterior: xr.DataTree) -> None:
    """Print the same table."""
    shares = feature_shares(posterior)
    if not shares.empty:
        terminal.table(_HEADING, shares)
