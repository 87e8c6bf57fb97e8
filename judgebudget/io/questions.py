"""Which prompts of several runs are the same question, and which are copies of one."""

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.formats.record import digest
from judgebudget.io.table import filled

# Columns that converters add for this module alone.
OF_LOGS = ("content", "positional")


def paired(frame: pd.DataFrame, is_run: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """Give one question one id in all runs, and different questions different ids.

    A question is known by a log's `content`, or else by `prompt_text`. Where nothing else has its
    content, a user's own id still pairs it, as after a rewording. A `positional` id never does.
    Other rows, such as labels, may name a prompt by its id in their own system's run, or by ours.
    """
    content = _content(frame, is_run)
    if content is None:
        return frame, []
    ids = frame[["system", "prompt"]].astype("str").assign(content=content)
    positional = frame["positional"].eq(1) if "positional" in frame else False
    known = ids.assign(positional=positional)[content != ""].drop_duplicates([*ids])
    known = _named(known)
    reworded = known.groupby("name")["content"].nunique().gt(1).sum()
    moved = known.loc[known["name"] != known["prompt"], "prompt"].nunique()
    notes = []
    if reworded:
        notes.append(
            f"{reworded:,} prompts have the same id in two runs, but another text. They are taken "
            "to be reworded, and are paired by id."
        )
    if moved:
        notes.append(
            f"{moved:,} ids do not stand for the same prompt in all runs, so those prompts are "
            "paired by their content, and named by a code for it."
        )
    if not moved and not ids["prompt"].str.startswith("#").any():
        return frame, notes

    by_content = ids.merge(known, how="left")["name"]
    names = known.groupby(["system", "prompt"], as_index=False)["name"].agg(["first", "nunique"])
    by_id = ids.merge(names, how="left")
    unclear = by_id["prompt"][by_content.isna() & (by_id["nunique"] > 1)]
    if len(unclear):
        raise JudgeBudgetError(
            f"The prompt {listing(unclear.unique())} is a different test in two logs of one "
            "system, so it is not clear which is meant. Name the runs, as in old=PATH new=PATH."
        )
    by_code = by_id["prompt"].map(dict(zip(_codes(known), known["name"])))
    name = by_content.fillna(by_id["first"]).fillna(by_code).fillna(by_id["prompt"])
    return frame.assign(prompt=name.astype("category").array), notes


def _content(frame: pd.DataFrame, is_run: np.ndarray) -> pd.Series | None:
    """Return what each row of a run asks, or "". Logs and tables have only texts in common."""
    if "content" not in frame and "prompt_text" not in frame:
        return None
    logged = filled(frame, "content")
    text = filled(frame, "prompt_text").str.strip()
    if (is_run & (logged == "") & (text != "")).any():
        worded = text.map({wording: digest(wording) for wording in text.unique()})
        # A history may have kept only that digest.
        logged = worded.where(text != "", logged if "answer_key" in frame else "")
    return logged.where(is_run, "").astype("str") if (is_run & (logged != "")).any() else None


def _codes(known: pd.DataFrame) -> pd.Series:
    """Return a code for each content, with its turn where a run asks it twice."""
    turn = known.groupby(["system", "content"]).cumcount()
    return "#" + known["content"].str[:12] + ("-" + (turn + 1).astype(str)).where(turn > 0, "")


def _named(known: pd.DataFrame) -> pd.DataFrame:
    """Add the `name` of each distinct system, prompt and content."""
    by_id = known.groupby("prompt")
    clashes = by_id["content"].transform("nunique") > 1
    # Of a text that one run asks twice, nothing says which copy a missing id would be.
    repeated = known["content"].isin(known["content"][known.duplicated(["system", "content"])])
    is_lacking = by_id["system"].transform("nunique") < known["system"].nunique()
    doubtful = known[clashes | (is_lacking & ~repeated)]
    code = _codes(doubtful)
    has_other_ids = doubtful["prompt"].groupby(code).transform("nunique") > 1
    is_untrusted = has_other_ids | (doubtful["positional"] & clashes[doubtful.index])
    renamed = is_untrusted.groupby(doubtful["prompt"]).transform("any")
    return known.assign(name=code[renamed].reindex(known.index).fillna(known["prompt"]))


def with_copies(cluster: np.ndarray, wordings: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Put the copies of one question, with one context, in one cluster, [prompt].

    `wordings` has the position of each answer's `prompt`, its `prompt_text`, and any `context` and
    `reference_answer`. Only the rows of runs belong in it, since labels may lack the context.
    """
    about = {
        name: filled(wordings, name) for name in ("prompt_text", "context", "reference_answer")
    }
    wordings = pd.DataFrame(about | {"prompt": wordings["prompt"]})
    wordings = wordings[wordings["prompt_text"].str.strip() != ""].drop_duplicates()
    prompts = wordings.groupby([*about])["prompt"]
    copies = prompts.transform("size").to_numpy()
    first = prompts.transform("first").to_numpy()
    # What most prompts share is a template, and their questions are somewhere else.
    is_template = copies > max(len(cluster) / 2, 1)
    notes = []
    if is_template.any():
        notes.append(
            "Most prompts have one and the same prompt_text, so it is not taken for their "
            "question. If they are copies, give them one cluster."
        )
    is_copy = (copies > 1) & ~is_template
    prompt = wordings["prompt"].to_numpy()[is_copy]
    own_cluster = cluster[prompt]
    first_cluster = cluster[first[is_copy]]
    if (own_cluster == first_cluster).all():
        return cluster, notes

    from scipy.sparse import coo_array, csgraph

    links = coo_array(
        (np.ones(len(own_cluster)), (own_cluster, first_cluster)), (cluster.max() + 1,) * 2
    )
    count, merged = csgraph.connected_components(links, directed=False)
    notes.append(
        f"{len(np.unique(prompt)):,} prompts are copies of one another's questions, so the "
        f"{len(cluster):,} prompts count as {count:,} independent ones."
    )
    return merged[cluster], notes
