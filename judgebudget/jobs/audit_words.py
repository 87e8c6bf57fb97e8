"""An audit of judges in plain words."""

import pandas as pd

from judgebudget.data.export import printable
from judgebudget.jobs.audits import JudgeAudit

_MOST_JUDGES = 8


def _range(row: pd.Series, name: str, form: str) -> str:
    point, lower, upper = (format(row[name + end], form) for end in ("", "_lower", "_upper"))
    return f"{point} (likely {lower} to {upper})"


def sentences(audit: JudgeAudit) -> list[str]:
    """Return a paragraph on each judge, and one on the raters."""
    found = [
        _of_judge(printable(name), row, audit)
        for name, row in audit.judges[:_MOST_JUDGES].iterrows()
    ]
    if audit.raters.empty:
        found.append("Few or no answers had two raters, so it is not known how well people agree.")
    elif (raters := audit.raters.dropna(subset="kappa")).empty:
        found.append(f"Two raters' scores correlate by {audit.raters['correlation'].mean():.2f}.")
    else:
        agree, kappa = (raters["answers"] @ raters[["agreement", "kappa"]]) / raters[
            "answers"
        ].sum()
        found.append(
            f"Two raters agree with each other {agree:.0%} of the time, with a kappa of "
            f"{kappa:.2f}. That is the mark for a judge to reach."
        )
    return [*found, *audit.notes]


def _of_judge(name: str, row: pd.Series, audit: JudgeAudit) -> str:
    if pd.isna(row["bias"]):
        return f"{name} has scored nothing that has a label."
    if audit.systems.empty:
        said = [f"{name} shares {row['labels']:,.0f} battles with the reference."]
        if "agreement" in row:
            said.append(f"They give the same verdict on {row['agreement']:.0%} of them.")
    else:
        higher, lower = row["bias_lower"] > 0, row["bias_upper"] < 0
        lean = "higher than" if higher else "lower than" if lower else "about like"
        said = [
            f"{name} scores {lean} the reference: on {row['labels']:,.0f} labels "
            f"the gap is {_range(row, 'bias', '+z.2f')}."
        ]
        if pd.notna(row["sensitivity"]):
            said.append(f"It passes {_range(row, 'sensitivity', '.0%')} of the true passes.")
        if pd.notna(row["specificity"]):
            said.append(f"It catches {_range(row, 'specificity', '.0%')} of the true fails.")
    if pd.notna(row["kappa"]):
        said.append(f"Its agreement beyond chance (kappa) is {_range(row, 'kappa', 'z.2f')}.")
    return " ".join([*said, f"With its help, a label is worth {row['worth']:.1f} plain ones."])


def prompt_sentence(table: pd.DataFrame) -> str:
    """Sum up the result of `audit_prompts`."""
    count = table["flag"].value_counts()
    alike = ", ".join(f"{n:,} {flag}" for flag, n in count.items() if flag.startswith("all"))
    said = f"Of {len(table):,} prompts, " + (
        f"some cannot tell these systems apart: {alike}."
        if alike
        else "none has the same score for every system."
    )
    suspect = (
        f"On {count.get('suspect', 0):,}, strong systems clearly do worse than weak ones, as "
        "with a wrong key."
    )
    return " ".join([said, *(table.attrs["assumptions"] or [suspect])])
