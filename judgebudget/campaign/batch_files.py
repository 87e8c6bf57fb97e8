"""OpenAI Batch files: the same prompts, parsing and pricing as live calls, without the sending."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.campaign.issuer import RequestIssuer
from judgebudget.campaign.outcomes import check_codes
from judgebudget.campaign.planning.money import to_units
from judgebudget.campaign.planning.requests import Call
from judgebudget.errors import FailedBatchWarning, JudgeBudgetError, listing, warn
from judgebudget.io.checks import within_limit
from judgebudget.judges import OpenAIJudge, Request
from judgebudget.judges.billing import Prices
from judgebudget.judges.protocol import checked_reply

# Batch calls cost half as much as live ones, and a file holds at most this many.
DISCOUNT, MOST_LINES = 0.5, 50_000
_MOST_BYTES = 200_000_000


def _request(issuer: RequestIssuer, number: int) -> Request:
    row = issuer.history().rows[number - 1]
    return issuer.planner.request(Call(row["judge"], row["first"], row["second"], 0, number))


def _judge(judges: Mapping[str, Any] | None, name: str) -> OpenAIJudge:
    judge = (judges or {}).get(name)
    if not isinstance(judge, OpenAIJudge):
        raise JudgeBudgetError(
            f"A batch file needs the settings of judge {name!r}: pass its OpenAIJudge in judges=, "
            "or name the campaign.toml in place of the ledger."
        )
    return judge


def contents(
    issuer: RequestIssuer, ids: list[int], judges: Mapping[str, Any], path: Path
) -> dict[Path, bytes]:
    """Return the input files for these requests, and record the prices at which they go out."""
    files: list[list[bytes]] = []
    size = _MOST_BYTES
    rows = issuer.history().rows
    for number, code in zip(ids, check_codes(issuer.ledger.get("id"), ids)):
        request = _request(issuer, number)
        judge = _judge(judges, request.judge)
        if to_units((judge.worst_cost(request) or 0) * DISCOUNT) > rows["cost"][number - 1]:
            raise JudgeBudgetError(
                f"Request {number} could now cost more than is reserved for it. Undo the change of "
                "prices or max_tokens, or give the open requests up with `cancel` and ask again."
            )
        line = {"custom_id": f"{number}-{code}", "method": "POST", "url": "/v1/chat/completions"}
        text = (
            json.dumps(line | {"body": judge.body(request)}, ensure_ascii=False) + "\n"
        ).encode()
        size = size + len(text)
        if size > _MOST_BYTES or len(files[-1]) == MOST_LINES:
            files.append([])
            size = len(text)
        files[-1].append(text)
    if ids:
        prices = {name: getattr(judge, name) for name in Prices._fields}
        sent = {"judge": request.judge, "first": min(ids), "last": max(ids), "prices": prices}
        issuer.ledger.put("batches", [*(issuer.ledger.get("batches") or ()), sent])
    names = [path, *(path.with_stem(f"{path.stem}-{n}") for n in range(2, len(files) + 1))]
    taken = [name.name for name in names if name.exists()]
    if taken:
        raise JudgeBudgetError(f"The batch needs several files, but {listing(taken)} exists.")
    return {name: b"".join(lines) for name, lines in zip(names, files)}


def _as_sent(judge: OpenAIJudge, request: Request, batches: list[Any]) -> OpenAIJudge:
    """Return the judge with the prices at which a request went out."""
    for batch in reversed(batches):
        if (
            batch["judge"] == request.judge
            and batch["first"] <= request.request_id <= batch["last"]
        ):
            same = all(getattr(judge, name) == price for name, price in batch["prices"].items())
            return judge if same else replace(judge, **batch["prices"])
    return judge


def is_batch(source: Any) -> bool:
    """Tell whether answers are a Batch output or error file."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    if not path.is_file():
        return False
    with path.open("rb") as file, suppress(ValueError, TypeError):
        return "custom_id" in json.loads(next(filter(bytes.strip, file), b""))
    return False


def read(
    issuer: RequestIssuer, source: Any, judges: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, list[int]]:
    """Return a file's outcomes as a table for `tell`, and the requests that were never run."""
    path = Path(source).expanduser()
    rows = []
    unrun = []
    within_limit("bytes in a file", path.stat().st_size)
    batches = issuer.ledger.get("batches") or []
    held = set()
    errors = []
    void = set(issuer.ledger.get("void") or ())
    for position, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            number, code = record["custom_id"].split("-")
            response = record["response"] or {}
            if not isinstance(response, dict):  # It may have been billed, so it is a failed call.
                response = {"status_code": 200, "body": response}
            is_of_campaign = check_codes(issuer.ledger.get("id"), [int(number)]) == [code]
        except (ValueError, LookupError, TypeError, AttributeError):
            is_of_campaign = False
        if not is_of_campaign or int(number) > len(issuer.history()):
            raise JudgeBudgetError(
                f"Line {position} of {path.name} is no result of this campaign's batch; "
                "nothing was recorded."
            )
        request = _request(issuer, int(number))
        body = json.dumps(response.get("body") or {"error": record.get("error")})
        judge = _as_sent(_judge(judges, request.judge), request, batches)
        if request.judge not in held and int(number) not in void:
            held.add(request.judge)
            issuer.hold(request.judge, judge)
        reply = judge.read(request, response.get("status_code"), body, {}) if response else None
        errors.append(reply.error if reply else json.dumps(record.get("error"))[:200])
        # An expired batch, a rate limit or a wrong setting is free, and no fault of the question.
        if reply is None or ((reply.trouble or reply.fatal) and not reply.cost):
            unrun.append(int(number))
            continue
        reply = checked_reply(reply, request, issuer.planner.scale_of(request.judge))
        kept = {
            name: getattr(reply, name) for name in ("raw", "error", "input_tokens", "output_tokens")
        }
        cost = None if reply.cost is None else reply.cost * (1 if reply.billed else DISCOUNT)
        rows.append(
            {
                "request_id": int(number),
                issuer.planner.question.columns[-1]: reply.value,
                "cost": cost,
            }
            | kept
        )
    if errors and all(errors):
        cause = Counter(errors).most_common(1)[0][0]
        warn(f"All {len(errors):,} requests in {path.name} failed: {cause}", FailedBatchWarning)
    return pd.DataFrame(rows), unrun
