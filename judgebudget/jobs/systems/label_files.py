"""From flags to the files that show people the chosen answers."""

from argparse import Namespace

import pandas as pd

from judgebudget.acquisition import sheets


def write(options: Namespace, asked: sheets.Asked) -> pd.DataFrame:
    """Write any tasks for Label Studio, and return the sheet."""
    if tasks := getattr(options, "next_label_studio", None):
        tasks.write_text(sheets.label_studio_tasks(*asked), encoding="utf-8")
        tasks.with_suffix(".xml").write_text(sheets.label_studio_config(*asked), encoding="utf-8")
    return sheets.sheet(*asked)
