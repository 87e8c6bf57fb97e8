"""Public data sets of real judges, downloaded from pinned sources and checked.

Files are cached in the user's cache folder. If the environment variable ``JUDGEBUDGET_DATA`` names
a folder, they are read from its subfolder for each set instead, and nothing is downloaded.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pooch

from judgebudget.errors import JudgeBudgetError
from judgebudget.io.checks import one_of
from judgebudget.io.facts import set_facts
from judgebudget.io.text import FEATURES
from judgebudget.readers.read import read_comparisons, read_items, read_scores

BASE_URL = "https://raw.githubusercontent.com"

# For each set: its folder at a pinned commit, its credit, and its files' SHA-256 checksums.
_SOURCES = {
    "llmfao": (
        "dustalov/llmfao/9e224e94a40129fd6e1e1529b962307e84af40da",
        "LLMFAO, by Dmitry Ustalov, with answers from llmonitor.com. Labelled by crowd workers, "
        "GPT-4 and GPT-3.5. CC BY 4.0.",
        {
            "crowd-comparisons.csv": (
                "106564a4bf06f047a4662979384313c22d9b4ca901e780f9e8419f8e5581adb1"
            ),
            "gpt3-comparisons.csv": (
                "e430a8ae338f0531b7b3cf96472e9200b9c0a9858987b83531d91459a5f07086"
            ),
            "gpt4-comparisons.csv": (
                "601c1b35438b00cb9b338e59bea74af17143ca9a91aff2403ba62f2c6db560d1"
            ),
            "prompts.jsonl": ("917d233b18976244edf967be9d252ff344c024d9d4ed07780f12190becc3e9fc"),
            "results.jsonl": ("a0336dfc740d2e513bf111911681f5eb214f41b1e6426cec76791f576df42df2"),
        },
    ),
    "arena33k": (
        "Networks-Learning/prediction-powered-ranking/"
        "af64521891fda0057d3b8766b830142a9fa54414/data",
        "Chatzi et al. (2024), on LMSYS's Chatbot Arena battles. Labelled by Arena users and three "
        "LLMs. MIT licence.",
        {
            "claude-3-opus-20240229.json": (
                "feaa70627a9531d98f6ed7b9bd02492bf5d983abad402c1d58f354a12b09d3ab"
            ),
            "gpt-3.5-turbo.json": (
                "8aafbce912a5079026d34a98cebfe7dc3ce8126668b7a3b6ca6a55023e7338fd"
            ),
            "gpt-4-0125-preview.json": (
                "c97f185690160612e387b3dc8c309b459037126075b68e70312a4792895ea4cd"
            ),
            "human.json": ("5dacc3a3bf14e878c8ebab50919266d652d9934f1573188fcef3b61f4762b3ae"),
        },
    ),
    "hanna": (
        "dig-team/hanna-benchmark-asg/282f27536a5d05ad4ce14298abcd70c45668fed2",
        "HANNA, by Chhun, Suchanek and Clavel (2024). Labelled by crowd workers and five LLMs. "
        "MIT licence.",
        {
            "hanna_metric_scores_llm.csv": (
                "d0ce43f9b5cc12894f8b7bf3f7b4da06d19cdbea2c989dd3f173f2240dfee26d"
            ),
        },
    ),
    "frontier": (
        "DellsBells/msai-eval/236b01116b08804defcc91b36b70fbe444be7b45/benchmark",
        "DellsBells/msai-eval. Labelled by five frontier LLMs. MIT licence.",
        {
            "frontier_api_scores.json": (
                "8c06733f42f0520e1825dadf443423958ff1f11a3dbe5429d1aec2914510ae4b"
            ),
        },
    ),
}
_CRITERIA = dict(
    relevance="RE", coherence="CH", empathy="EM", surprise="SU", engagement="EG", complexity="CX"
)


@dataclass(frozen=True)
class Dataset:
    """A data set.

    Attributes
    ----------
    data : DataFrame
        Tidy scores or comparisons. People are the judge ``"human"``.
    items : DataFrame
        One row for each item.
    credit : str
        Who made and labelled it, and its licence.
    answers : DataFrame or None
        For llmfao, each model's text for each prompt.

    Examples
    --------
    >>> frontier = load_frontier()
    >>> posterior = jb.ScoreModel(scale=(1, 5)).fit(frontier.data, frontier.items, random_seed=1)
    """

    data: pd.DataFrame
    items: pd.DataFrame
    credit: str
    answers: pd.DataFrame | None = None


def _fetch(name: str, file: str) -> Path:
    folder, _, checksums = _SOURCES[name]
    local = os.environ.get("JUDGEBUDGET_DATA")
    if local:
        path = Path(local) / name / file
        if not path.is_file() or pooch.file_hash(str(path)) != checksums[file]:
            raise JudgeBudgetError(
                f"JUDGEBUDGET_DATA is set, but {path} is missing or not the published file."
            )
        return path
    url = f"{BASE_URL}/{folder}/{file}"
    try:
        return Path(
            pooch.retrieve(url, checksums[file], file, pooch.os_cache("judgebudget") / name)
        )
    except (OSError, ValueError) as error:
        raise JudgeBudgetError(
            f"Cannot download {url}: {error} To work offline, set JUDGEBUDGET_DATA to a folder "
            f"that holds {name}/{file}."
        ) from error


def _ranked(name: str, table: pd.DataFrame, answers: pd.DataFrame | None = None) -> Dataset:
    table = read_comparisons(table)
    items = pd.DataFrame({"item": sorted({*table["first"], *table["second"]})})
    return Dataset(table, items, _SOURCES[name][1], answers)


def load_llmfao() -> Dataset:
    """Load 15,403 verdicts on language models' answers, with lengths and Markdown counts.

    The source records replies that it could not parse as ties.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> len(load_llmfao().data)
    15403
    """
    prompts, results = (
        pd.read_json(_fetch("llmfao", f"{n}.jsonl"), lines=True) for n in ("prompts", "results")
    )
    prompts = prompts.set_index("id")
    text = results["result"].fillna("")
    features = {
        name: text.map(FEATURES[name]) for name in ("length", "list_items", "bold", "headers")
    }
    by_answer = pd.DataFrame(features).set_axis(
        pd.MultiIndex.from_frame(results[["prompt", "model"]])
    )
    judges = {"gpt4": "gpt-4", "gpt3": "gpt-3.5-turbo-instruct", "crowd": "human"}
    parts = [
        pd.read_csv(_fetch("llmfao", f"{n}-comparisons.csv")).assign(judge=j)
        for n, j in judges.items()
    ]
    table = pd.concat(parts, ignore_index=True).rename(columns={"id": "pair_id"})
    for side, column in (("first", "model_x"), ("second", "model_y")):
        table = table.join(by_answer.add_prefix(f"{side}_"), on=["prompt", column]).drop(
            columns=column
        )
    answers = pd.DataFrame(
        {"item": results["name"], "prompt": results["prompt"].map(prompts["slug"]), "text": text}
    )
    return _ranked("llmfao", table.assign(prompt=table["prompt"].map(prompts["slug"])), answers)


def load_arena33k() -> Dataset:
    """Load 26,919 Chatbot Arena battles of 20 models, each judged by a person and three LLMs.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> len(load_arena33k().items)
    20
    """
    judges = ("human", "gpt-4-0125-preview", "claude-3-opus-20240229", "gpt-3.5-turbo")
    parts = [
        pd.read_json(_fetch("arena33k", f"{j}.json"), lines=True, dtype=False).assign(judge=j)
        for j in judges
    ]
    table = pd.concat(parts, ignore_index=True).rename(columns={"num": "battle"})
    return _ranked("arena33k", table.assign(question_id=pd.factorize(table["question_id"])[0]))


def load_hanna(criterion: str = "coherence") -> Dataset:
    """Load scores from 1 to 5 for 1,056 stories, by five LLMs and by three crowd workers each.

    An LLM's four scores for a story come from four prompts, and each is a mean of three tries.
    Means outside the scale were failed parses; ``data.attrs["failed"]`` counts them.

    Parameters
    ----------
    criterion : {"relevance", "coherence", "empathy", "surprise", "engagement", "complexity"}

    Returns
    -------
    Dataset

    Examples
    --------
    >>> len(load_hanna("relevance").items)
    1056
    """
    one_of(criterion, "criterion", _CRITERIA)
    source = pd.read_csv(_fetch("hanna", "hanna_metric_scores_llm.csv"))
    code = _CRITERIA[criterion]

    def column(name: str) -> pd.Series:
        return pd.Series(np.concatenate([json.loads(cell) for cell in source[name]]))

    judges = ("Beluga-13B", "OrcaPlatypus", "Mistral-7B", "Llama-13B", "ChatGPT")
    columns = [(judge, f"{judge} {code} {prompt}") for judge in judges for prompt in range(1, 5)]
    columns += [("human", f"Human {rater} {code}") for rater in range(1, 4)]
    table = pd.concat(
        pd.DataFrame({"judge": j, "score": column(name).round(4)}) for j, name in columns
    )
    valid = table["score"].between(1, 5)
    scores = read_scores(table[valid].reset_index(names="item"))
    set_facts(scores, failed=table["judge"][~valid].value_counts().to_dict())
    length = column("Text length ¤§")
    system, prompt = np.divmod(np.arange(len(length)), len(length) // len(source))
    items = {
        "item": length.index,
        "system": source["Model"].to_numpy()[system],
        "prompt": prompt,
        "length": length,
    }
    return Dataset(scores, read_items(pd.DataFrame(items)), _SOURCES["hanna"][1])


def load_frontier() -> Dataset:
    """Load scores from 1 to 5 for 60 answers, three repeats by each of five frontier LLMs.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> len(load_frontier().items)
    60
    """
    source = json.loads(_fetch("frontier", "frontier_api_scores.json").read_bytes())
    table = pd.DataFrame(source["scores"])
    table["item"] = table["tier"] + "-" + table["pair"].astype(str) + "-" + table["config"]
    table["judge"] = table["judge"].map(source["meta"]["judges"]).str.removeprefix("models/")
    scores = read_scores(
        table.rename(columns={"rep": "repeat"})[["item", "judge", "score", "repeat"]]
    )
    items = table[["item", "tier", "pair", "config"]].drop_duplicates().sort_values("item")
    return Dataset(scores, read_items(items), _SOURCES["frontier"][1])
