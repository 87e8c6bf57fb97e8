"""campaign.toml: read it, and start or resume the campaign that it describes."""

import tomllib
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

import judgebudget as jb
from judgebudget.campaign.planning.table import PLANNERS, planner_class
from judgebudget.cli.models import JOBS
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.columns import Schema
from judgebudget.io.files import open_table
from judgebudget.io.kinds import kind_of
from judgebudget.io.systems import tidy_answers
from judgebudget.judges import OpenAIJudge, Request

_RUN = ("workers", "batch_size", "retries", "backoff", "patience")
_SHOWN = ("items", "answers")
_TOP = (
    "ledger",
    *_SHOWN,
    "data",
    "encoding",
    "budget",
    "max_calls",
    "random_seed",
    *JOBS,
    "judges",
    *_RUN,
)


@dataclass(frozen=True)
class Config:
    """A checked campaign.toml. `create` holds the arguments of `Campaign.create`."""

    ledger: Path
    create: dict[str, Any]
    judges: dict[str, OpenAIJudge]
    run: dict[str, Any]

    def campaign(self, in_memory: bool = False) -> jb.Campaign:
        """Resume the campaign, or start it. A ledger follows the edits of the files."""
        if not self.ledger.exists():
            try:
                return jb.Campaign.create(None if in_memory else self.ledger, **self.create)
            except JudgeBudgetError:
                if not self.ledger.exists():  # Otherwise another process has just started it.
                    raise
        campaign = jb.Campaign.open(self.ledger)
        if in_memory:
            campaign = campaign.copy()
        campaign.resume_with(
            **{name: v for name, v in self.create.items() if name != "random_seed"}
        )
        return campaign

    def change(self, campaign: jb.Campaign) -> str | None:
        """Name what is to be judged in the files and not in the ledger, or the other way round."""
        ahead = campaign.copy()
        ahead.resume_with(**{name: v for name, v in self.create.items() if name != "random_seed"})
        if self.judges:
            ahead.preview(1, self.judges)  # This refuses a judge who is told something else now.
        changed = not ahead.items.equals(campaign.items) or ahead.retired != campaign.retired
        return "Answers or items were added, changed or removed." if changed else None


def open_campaign(path: Path) -> jb.Campaign:
    """Open a ledger, given itself or its campaign.toml."""
    return jb.Campaign.open(_ledger(path, _load(path)) if path.suffix == ".toml" else path)


def _load(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise JudgeBudgetError(f"{path.name} is not valid TOML in UTF-8: {error}") from error


def _ledger(path: Path, given: dict[str, Any]) -> Path:
    return path.parent / str(given.get("ledger", f"{path.stem}.db"))


def files(path: Path) -> list[Path]:
    """Return the files that a campaign.toml names."""
    given = _load(path)
    return [path.parent / str(given[name]) for name in (*_SHOWN, "data") if name in given]


def _keys(table: Any, where: str, known: Any, required: Any = ()) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise JudgeBudgetError(f"{where} must be a table.")
    unknown = [name for name in table if name not in known]
    if unknown:
        raise JudgeBudgetError(
            f"{where} has no setting {listing(unknown)}. Known: {listing(known, 30)}."
        )
    missing = [name for name in required if name not in table]
    if missing:
        raise JudgeBudgetError(f"{where} needs {listing(missing)}.")
    return table


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.name != "priors"]


def _read_answers(path: Path, encoding: str) -> Any:
    return tidy_answers(open_table(path, Schema("system answers"), encoding))


def _model_and_policy(table: Any, job: str, shown: str) -> tuple[Any, Any]:
    """Build a job's model, and the first of its policies that the table's keys describe."""
    model = JOBS[job].model
    policies = [policy for kind, policy, takes in PLANNERS if kind is model and takes == shown]
    if not policies:
        raise JudgeBudgetError(f"[{job}] does not take {shown!r}.")
    known = dict.fromkeys(name for kind in (model, *policies) for name in _names(kind))
    _keys(table, f"[{job}]", known, required=["scale"] if job == "scores" else [])
    if table.get("reference") is False:  # TOML has no None.
        table = table | {"reference": None}
    of_model = {key: value for key, value in table.items() if key in _names(model)}
    of_policy = {key: value for key, value in table.items() if key not in of_model}
    # The policy that knows most of the keys; MinError, which needs none, comes first.
    policy = max(policies, key=lambda kind: len(of_policy.keys() & _names(kind)))
    required = [field.name for field in fields(policy) if field.default is MISSING]
    _keys(of_policy, f"[{job}] for {policy.__name__}", _names(policy), required)
    return model(**of_model), policy(**of_policy)


def _judge(
    table: Any, where: str, model: Any, typical: Request
) -> tuple[OpenAIJudge | None, float]:
    """Return a judge to call, or None for one who answers through files, and its listed price."""
    called = isinstance(table, dict) and table.keys() - {"price_per_call"}
    _keys(table, where, _names(OpenAIJudge), ("model", "base_url") if called else ())
    judge = None
    price = table.get("price_per_call")
    if called:
        scale = None if table.get("pass_fail") else getattr(model, "scale", None)
        judge = OpenAIJudge(**{"scale": scale} | table)
        price = judge.worst_cost(typical)
    if price is None:
        raise JudgeBudgetError(f"{where} needs price_per_call, or input_price and output_price.")
    return judge, price


def read_config(path: Path) -> Config:
    """Read and check a campaign.toml. Its paths are relative to itself."""
    given = _keys(_load(path), path.name, _TOP, ("budget", "judges"))
    shown = [name for name in _SHOWN if name in given]
    if len(shown) != 1:
        raise JudgeBudgetError(f"{path.name} needs either 'items' or 'answers'.")
    named = [name for name in JOBS if name in given]
    if len(named) != 1:
        raise JudgeBudgetError(f"{path.name} needs exactly one of the tables {listing(JOBS)}.")
    model, policy = _model_and_policy(given[named[0]], named[0], shown[0])
    sides = planner_class(model, policy, shown[0]).question.sides
    encoding = str(given.get("encoding", "utf-8-sig"))
    read = jb.read_items if "items" in given else _read_answers
    items = read(path.parent / str(given[shown[0]]), encoding=encoding)
    data = path.parent / str(given["data"]) if "data" in given else None
    if data and kind_of(data) != "ledger":
        data = JOBS[named[0]].reader(data, encoding=encoding)

    request = _typical_request(items, sides)
    judges = {}
    costs = {}
    for judge, table in _keys(given["judges"], "[judges]", given["judges"]).items():
        called, costs[judge] = _judge(table, f"[judges.{judge}]", model, request)
        if called is not None:
            judges[judge] = called
    create = {shown[0]: items, "model": model, "policy": policy, "costs": costs, "data": data}
    create |= {
        "budget": given["budget"],
        "random_seed": given.get("random_seed", 0),
        "max_calls": given.get("max_calls"),
    }
    return Config(
        _ledger(path, given), create, judges, {key: given[key] for key in _RUN if key in given}
    )


def _typical_request(items: Any, sides: dict[str, str]) -> Request:
    """Return a request about the item of median length, whose worst case is the listed price."""
    if "text" in items:
        row = items.loc[items["text"].str.len().sort_values().index[len(items) // 2]]
    else:
        row = items.iloc[0]
    shown: dict[str, Any] = dict.fromkeys(sides.values(), row.get("text"))
    shown["item"] = "" if len(sides) == 1 else None
    prompt = row.get("prompt_text", row.get("prompt"))
    shown["columns"] = row.fillna("").astype(str).to_dict()
    return Request(0, "", prompt=prompt, reference_answer=row.get("reference_answer"), **shown)


def behind(path: Path, campaign: jb.Campaign) -> str | None:
    """Say so if a campaign.toml, or its answers, have changed since the last `run`."""
    if path.suffix != ".toml":
        return None
    try:
        change = read_config(path).change(campaign)
    except JudgeBudgetError as error:
        change = str(error)
    return change and f"The ledger is behind its files, so use `run` first. {change}"
