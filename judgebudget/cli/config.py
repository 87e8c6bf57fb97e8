"""campaign.toml: read it, and start or resume the campaign that it describes."""

import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import judgebudget as jb
from judgebudget.data.checks import positive
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.judges import OpenAIJudge, Request
from judgebudget.registry import JOBS

_RUN = ("workers", "batch_size", "retries", "backoff")
_TOP = ("ledger", "items", "data", "encoding", "budget", "random_seed", *JOBS, "judges", *_RUN)


@dataclass(frozen=True)
class Config:
    """A checked campaign.toml. `create` holds the arguments of `Campaign.create`."""

    ledger: Path
    create: dict[str, Any]
    judges: dict[str, OpenAIJudge]
    run: dict[str, Any]

    def campaign(self, in_memory: bool = False) -> jb.Campaign:
        """Resume the campaign, or start it. A ledger takes a higher budget and new prices."""
        if not self.ledger.exists():
            try:
                return jb.Campaign.create(None if in_memory else self.ledger, **self.create)
            except JudgeBudgetError:
                if not self.ledger.exists():  # Otherwise another process has just started it.
                    raise
        campaign = jb.Campaign.open(self.ledger)
        campaign = campaign.copy() if in_memory else campaign
        campaign.resume_with(
            **{name: v for name, v in self.create.items() if name != "random_seed"}
        )
        return campaign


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


def _keys(table: Any, where: str, known: Any, required: Any = ()) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise JudgeBudgetError(f"{where} must be a table.")
    if unknown := [name for name in table if name not in known]:
        raise JudgeBudgetError(
            f"{where} has no setting {listing(unknown)}. Known: {listing(known, 30)}."
        )
    if missing := [name for name in required if name not in table]:
        raise JudgeBudgetError(f"{where} needs {listing(missing)}.")
    return table


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.name != "priors"]


def read_config(path: Path) -> Config:
    """Read and check a campaign.toml. Its paths are relative to itself."""
    given = _keys(_load(path), path.name, _TOP, ("items", "budget", "judges"))
    if len(named := [name for name in JOBS if name in given]) != 1:
        raise JudgeBudgetError(f"{path.name} needs exactly one of the tables {listing(JOBS)}.")
    planning = JOBS[named[0]].part("planning")
    ((policy_kind, setup),) = planning.SETUPS.items()
    kinds = planning.MODEL, policy_kind
    known = [name for kind in kinds for name in _names(kind)]
    job = _keys(given[named[0]], f"[{named[0]}]", known, planning.REQUIRED)
    model, policy = (kind(**{k: v for k, v in job.items() if k in _names(kind)}) for kind in kinds)
    encoding = str(given.get("encoding", "utf-8"))
    items = jb.read_items(path.parent / str(given["items"]), encoding=encoding)
    data = (
        planning.READ(path.parent / str(given["data"]), encoding=encoding)
        if "data" in given
        else None
    )

    judges, costs = {}, {}
    for judge, table in _keys(given["judges"], "[judges]", given["judges"]).items():
        where = f"[judges.{judge}]"
        called = isinstance(table, dict) and table.keys() - {"price_per_call"}
        _keys(table, where, _names(OpenAIJudge), ("model", "base_url") if called else ())
        price = table.get("price_per_call")
        if called:
            judges[judge] = OpenAIJudge(**{"scale": job.get("scale")} | table)
            price = judges[judge].worst_cost(_typical_request(items, setup.question.sides))
        if price is None:
            raise JudgeBudgetError(
                f"{where} needs price_per_call, or input_price and output_price."
            )
        costs[judge] = positive(price, f"The price of judge {judge!r}")
    create = {"items": items, "model": model, "policy": policy, "costs": costs, "data": data}
    create |= {"budget": given["budget"], "random_seed": given.get("random_seed", 0)}
    return Config(
        _ledger(path, given), create, judges, {key: given[key] for key in _RUN if key in given}
    )


def _typical_request(items: Any, sides: dict[str, str]) -> Request:
    """Return a request about the item of median length, whose worst case is the listed price."""
    row = (
        items.loc[items["text"].str.len().sort_values().index[len(items) // 2]]
        if "text" in items
        else items.iloc[0]
    )
    shown = dict.fromkeys(sides, row["item"]) | dict.fromkeys(sides.values(), row.get("text"))
    return Request(0, "", prompt=row.get("prompt"), **shown)
