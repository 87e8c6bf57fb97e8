"""Count each person's label of an answer once, whatever files it came in, in whatever order."""

import pandas as pd

from judgebudget.io.table import filled

# A page's download names the page, the browser that it was filled in, and when it was made.
PAGE, BROWSER, DOWNLOADED = "page", "browser_id", "downloaded_at"


def is_unscored(labels: pd.DataFrame) -> pd.Series:
    """Mark the rows of a page's download that have no score, as after "cannot tell"."""
    return labels["score"].isna() & (filled(labels, DOWNLOADED) != "")


def newest(labels: pd.DataFrame, about: list[pd.Series]) -> pd.DataFrame:
    """Keep each person's newest label `about` an answer. A newer one with no score takes it back.

    Such a row stays only for its note.
    Names that differ only in case or spaces are one person's, and a person who gives none is known
    by their browser. Rows that say nothing of who or when are all kept.
    """
    if "rater" not in labels and BROWSER not in labels:
        return labels
    typed = filled(labels, "rater").str.strip()
    browser = filled(labels, BROWSER)
    unnamed = ("browser " + browser).where(browser != "", "")
    of_browser = dict(zip(browser[typed != ""], typed[typed != ""])) | {"": ""}
    typed = typed.mask(typed == "", browser.map(of_browser).astype("str").fillna(unnamed))
    person = typed.map({name: " ".join(name.casefold().split()) for name in typed.unique()})
    rater = typed.groupby(person).transform("min").where(typed != "")
    time = filled(labels, DOWNLOADED)
    if (time == "").all():
        return labels.assign(rater=rater)
    whose = [*about, rater.fillna("")]
    is_old = (time < time.groupby(whose).transform("max")) & rater.notna()
    is_copy = pd.concat([*whose, time], axis=1).duplicated() & (time != "")
    is_taken_back = is_unscored(labels) & (filled(labels, "reason") == "")
    return labels.assign(rater=rater)[~(is_old | is_copy | is_taken_back)]
