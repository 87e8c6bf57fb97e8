"""OpenAI Batch files: the same prompts, parsing and pricing as live calls, without the sending."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from judgebudget.campaign.issuer import RequestIssuer
from judgebudget.campaign.outcomes import check_codes
from judgebudget.data.checks import within_limit
from judgebudget.errors import JudgeBudgetError
from judgebudget.judges import OpenAIJudge, Request
from judgebudget.judges.protocol import checked_reply
from judgebudget.planning.requests import Call

# Batch calls cost half as much as live ones, and a file holds at most this many.
DISCOUNT, MOST_LINES = 0.5, 50_000


def _request(issuer: RequestIssuer, number: int) -> Request:
    row = issuer.history().rows[number - 1]
    return issuer.planner.request(Call(row["judge"], row["first"], row["second"], 0, number))


def _judge(judges: Mapping[str, Any] | None, name: str) -> OpenAIJudge:
    if not isinstance(judge := (judges or {}).get(name), OpenAIJudge):
        raise JudgeBudgetError(
            f"A batch file needs the settings of judge {name!r}: pass its OpenAIJudge in judges=, "
            "or name the campaign.toml in place of the ledger."
        )
    return judge


def lines(issuer: RequestIssuer, ids: list[int], judges: Mapping[str, Any]) -> str:
    """Return the input file for these requests."""
    written = []
    for number, code in zip(ids, check_codes(issuer.ledger.get("id"), ids)):
        request = _request(issuer, number)
        body = _judge(judges, request.judge).body(request)
        line = {"custom_id": f"{number}-{code}", "method": "POST", "url": "/v1/chat/completions"}
        written.append(json.dumps(line | {"body": body}) + "\n")
    return "".join(written)


def is_batch(source: Any) -> bool:
    """Tell whether answers are a Batch output or error file."""
    if (
        not isinstance(source, str | os.PathLike)
        or not (path := Path(source).expanduser()).is_file()
    ):
        return False
    with path.open("rb") as file:
        start = file.read(300).removeprefix(b"\xef\xbb\xbf").lstrip()
    return start.startswith(b"{") and b'"custom_id"' in start


def read(
    issuer: RequestIssuer, source: Any, judges: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, list[int]]:
    """Return a file's outcomes as a table for `tell`, and the requests that were never run."""
    path, rows, unrun = Path(source).expanduser(), [], []
    within_limit("bytes in a file", path.stat().st_size)
    for position, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            number, code = record["custom_id"].split("-")
            response = record["response"] or {}
            ours = check_codes(issuer.ledger.get("id"), [int(number)]) == [code]
        except (ValueError, LookupError, TypeError, AttributeError):
            ours = False
        if not ours or int(number) > len(issuer.history()):
            raise JudgeBudgetError(
                f"Line {position} of {path.name} is no result of this campaign's batch; "
                "nothing was recorded."
            )
        request = _request(issuer, int(number))
        body = json.dumps(response.get("body") or {"error": record.get("error")})
        reply = (
            _judge(judges, request.judge).read(request, response.get("status_code"), body, {})
            if response
            else None
        )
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
    return pd.DataFrame(rows), unrun
