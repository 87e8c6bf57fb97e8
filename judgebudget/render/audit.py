"""An audit of judges in plain words."""

from typing import Any

import pandas as pd

from judgebudget.diagnostics.audits.agreement import pass_and_fail_rates
from judgebudget.diagnostics.audits.result import JudgeAudit
from judgebudget.errors import listing
from judgebudget.render.document import Document, Example, Paragraph, Side, Table
from judgebudget.wording import printable

_MOST_JUDGES = 8
# Rows of a confusion table: all grades from 0 to 10, for two judges.
MOST_GRADES = 22
_HEADINGS = {
    "prompt_text": "Question",
    "context": "Context",
    "text": "Answer",
    "opponent_text": "The other answer",
}


def _range(row: pd.Series, name: str, form: str) -> str:
    point, lower, upper = (format(row[name + end], form) for end in ("", "_lower", "_upper"))
    return f"{point} (likely {lower} to {upper})"


def sentences(audit: JudgeAudit) -> list[str]:
    """Return a paragraph on each judge, and one on the raters."""
    judges = audit.judges[:_MOST_JUDGES]
    of_judges = [
        _of_judge(printable(name), row, audit.lower_is_better) for name, row in judges.iterrows()
    ]
    return [*_choice(audit), *_of_panel(audit), *of_judges, *_of_raters(audit), *audit.notes]


def _of_raters(audit: JudgeAudit) -> list[str]:
    if audit.raters.columns.empty:  # The fit keeps no single ratings.
        return []
    if audit.raters.empty:
        return ["Few or no answers had two raters, so it is not known how well people agree."]
    raters = audit.raters.dropna(subset="kappa")
    if raters.empty:
        return [f"Two raters' scores correlate by {audit.raters['correlation'].mean():.2f}."]
    agree, kappa = raters["answers"] @ raters[["agreement", "kappa"]] / raters["answers"].sum()
    return [
        f"Two raters agree with each other {agree:.0%} of the time, with a kappa of "
        f"{kappa:.2f}. That is the mark for a judge to reach."
    ]


def _of_panel(audit: JudgeAudit) -> list[str]:
    """Say how far the judges err together, and who adds most."""
    table = audit.contributions.dropna()
    if len(table) < 2:
        return []
    return [
        "Judges who make the same mistakes add little to each other. Going by their errors, these "
        f"{len(table)} are worth {audit.independent_judges:.1f} independent ones. "
        f"{printable(table.index[0])} adds most: without it, the others would explain "
        f"{100 * table['adds'].iloc[0]:.0f} points less of how the reference tells items apart."
    ]


def _choice(audit: JudgeAudit) -> list[str]:
    """Say which judge is best, and which is cheapest, as far as that is shown."""
    table = audit.ranking
    statements = []
    if audit.best is not None:
        statements.append(f"{printable(audit.best)} is shown to be closest to people.")
    elif len(table) > 1:
        rivals = table.index[1:][~table["behind"].iloc[1:]]
        statements.append(
            f"No judge is shown to be best. {listing(table.index[:1])} leads, but these labels "
            f"cannot tell it from {listing(rivals)}."
        )
    if audit.cheapest is not None:
        row = table.loc[audit.cheapest]
        statements.append(
            "Going by the estimates, the cheapest way to a given precision is "
            f"{printable(audit.cheapest)}, at {row['relative_cost']:.0%} of the cost of labels "
            f"alone, as long as more answers can be had. Its calls here cost {row['run_cost']:.3g}."
        )
    elif "saves" in table:
        statements.append("At these prices, no judge is shown to beat labels alone.")
    return statements


def ranking_table(audit: JudgeAudit) -> pd.DataFrame | None:
    """Write out the ranking as text; None if there is nothing to choose."""
    table = audit.ranking
    if len(table) < 2 and "price" not in table:
        return None

    def with_interval(*columns: str, sign: str = "") -> list[str]:
        form = f"{{:{sign}z.2f}}"
        return [
            f"{form} ({form} to {form})".format(*row) if pd.notna(row[0]) else ""
            for row in table[list(columns)].to_numpy()
        ]

    shown = {
        "labelled answers": table["labels"],
        "correlation with people": with_interval("correlation", "lower", "upper"),
        "against the leader": with_interval("gap", "gap_lower", "gap_upper", sign="+"),
        "clearly behind": table["behind"],
    }
    if "price" in table:
        shown["cost, of labels alone"] = (
            table["relative_cost"].map("{:.0%}".format, "ignore").fillna("")
        )
        shown["cost here"] = table["run_cost"].map("{:.3g}".format, "ignore").fillna("")
    return pd.DataFrame(shown)


def examples(audit: JudgeAudit) -> list[Example]:
    """Lay out the disagreements, the judges in turns, with the reason beside the person's note."""
    worst = audit.disagreements
    worst = worst.iloc[worst.groupby("judge").cumcount().argsort(kind="stable")].fillna("")
    return [
        Example(
            f"{_subject(row)}: people gave {row['label']:.3g}, "
            f"and {row['judge']} {row['score']:.3g}",
            {heading: row[name] for name, heading in _HEADINGS.items() if row.get(name)},
            [
                Side(f"People gave {row['label']:.3g}", "", row.get("note", "")),
                Side(f"{row['judge']} gave {row['score']:.3g}", "", row.get("reason", "")),
            ],
        )
        for row in worst.to_dict("records")
    ]


def _subject(disagreement: dict[Any, Any]) -> str:
    """Name the answer, the battle or the item."""
    if "prompt" not in disagreement:
        return str(disagreement["item"])
    systems = [disagreement[name] for name in ("system", "opponent") if name in disagreement]
    return f"{' against '.join(systems)} on {disagreement['prompt']}"


def remarks_table(audit: JudgeAudit) -> Document:
    """Return the table of people's notes, if they wrote any."""
    if audit.remarks.empty:
        return []
    label = audit.remarks["label"].map("{:.3g}".format, "ignore").fillna("none")
    return [Table(audit.remarks.assign(label=label).fillna(""), "People's notes", index=False)]


def _of_judge(name: str, row: pd.Series, lower_is_better: bool) -> str:
    if pd.isna(row["bias"]):
        return f"{name} has scored nothing that has a label."
    if "agreement" in row:
        sentences = [
            f"{name} shares {row['labels']:,.0f} battles with the reference.",
            f"They give the same verdict on {row['agreement']:.0%} of them.",
        ]
    else:
        higher = row["bias_lower"] > 0
        lower = row["bias_upper"] < 0
        lean = "higher than" if higher else "lower than" if lower else "about as high as"
        sentences = [
            f"{name} scores {lean} the reference: on {row['labels']:,.0f} labelled answers "
            f"the gap is {_range(row, 'bias', '+z.2f')}."
        ]
        of_passes, of_fails = pass_and_fail_rates(lower_is_better)
        if pd.notna(row[of_passes]):
            sentences.append(f"It passes {_range(row, of_passes, '.0%')} of the true passes.")
        if pd.notna(row[of_fails]):
            sentences.append(f"It catches {_range(row, of_fails, '.0%')} of the true fails.")
    if pd.notna(row["kappa"]):
        sentences.append(f"Its agreement beyond chance (kappa) is {_range(row, 'kappa', 'z.2f')}.")
    return " ".join([*sentences, f"With its help, a label is worth {row['worth']:.1f} plain ones."])


def prompt_sentence(table: pd.DataFrame) -> str:
    """Sum up the result of `audit_prompts`."""
    count = table["flag"].value_counts()
    alike = ", ".join(f"{n:,} {flag}" for flag, n in count.items() if flag.startswith("all"))
    if alike:
        opening = f"Of {len(table):,} prompts, some cannot tell these systems apart: {alike}."
    else:
        opening = f"Of {len(table):,} prompts, none has the same score for every system."
    suspect = (
        f"On {count.get('suspect', 0):,}, strong systems clearly do worse than weak ones, as "
        "with a wrong key."
    )
    return " ".join([opening, *(table.attrs["assumptions"] or [suspect])])


def summary(audit: JudgeAudit | None) -> Document:
    """Describe an audit of judges as the command prints it."""
    if audit is None:
        return [Paragraph("Without people's labels (--reference), the judges cannot be checked.")]
    document: Document = [*map(Paragraph, sentences(audit))]
    tables = {
        "The judges, closest to people first": ranking_table(audit),
        "Labels, and the judges' word": audit.confusion,
        "Raters": audit.raters,
    }
    for title, table in tables.items():
        if table is not None and table.size:
            document.append(Table(table, title, most=MOST_GRADES))
    if len(audit.disagreements):
        worst = audit.disagreements.drop(columns=["context", "reference_answer"], errors="ignore")
        worst = worst.fillna("").groupby("judge").head(3)
        title = "The worst disagreements"
        document.append(Table(worst, title, most=3 * _MOST_JUDGES, index=False))
    document += remarks_table(audit)
    if audit.warning:
        document.append(Paragraph(audit.warning, "warning"))
    return document


def prompt_summary(prompts: pd.DataFrame) -> Document:
    """Describe the result of `audit_prompts` as the command prints it."""
    document: Document = [Paragraph(prompt_sentence(prompts))]
    suspects = prompts[prompts["flag"] == "suspect"].drop(columns="flag")
    if len(suspects):
        document.append(Table(suspects, "Check the key of these prompts", most=10))
    return document
