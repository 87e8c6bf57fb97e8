"""What an endpoint's error means for the user: wait, drop this question, or stop now.

- Wait: 429; 402 with a wait; 408, 409 and 5xx.
- Drop it: a request above the limit by itself (429 or 413); any other 4xx.
- Stop: 401, 402, 404; no credit or quota, also for the day or the month; a model, parameter or
  schema that is not taken.
"""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from judgebudget.io.checks import as_float
from judgebudget.judges.protocol import OUTAGE, RATE_LIMIT, TOO_LARGE, Reply

# The model may have run, and been billed, although a gateway gave up on it.
_OUTCOME_UNKNOWN = (408, 502, 504, 524)
# A 403 can be about one input or about the account, and only its words tell which.
_ABOUT_INPUT = re.compile(r"(?i)flag|moderat|content|safety|policy")
_ABOUT_ACCOUNT = re.compile(r"(?i)key|auth|credential|permission|access|country|region|credit")
# A 400 that every request would meet: Anthropic's for credit, and OpenAI's and others' for
# settings.
_ABOUT_SETTINGS = re.compile(
    r"(?i)credit balance|insufficient (?:credit|balance|funds)|billing[_ ]hard[_ ]limit"
    r"|usage limits|(?:unsupported|unknown|unrecognized)[_ ](?:param|value|request "
    r"argument|field|name)"
    r"|(?:is|are) not supported|does not support|invalid (?:json )?schema|max_tokens is too large"
    r"|extra inputs are not permitted|(?:is|are|been) deprecated|logprobs? (?:is|are) not enabled"
    r"|not a valid model|invalid[_ ]model|model (?:id(?:entifier)? |name )?is (?:invalid|not valid)"
)
# A 429 that no wait within a run would cure, as in "requests per day" or "monthly spend limit".
_LONG_QUOTA = re.compile(
    r"(?i)per[ _-]?(?:day|month)|daily|monthly|spend(?:ing)?[ _-](?:limit|cap)"
    r"|usage[ _]limits|billing[_ ]hard[_ ]limit|budget (?:has been |is )?exceeded"
)
_SIZES = re.compile(r"(?i)Limit:? ([\d,]*\d)\D+(?:Used:? [\d,]*\d\D+)?Requested:? ~?([\d,]*\d)")
_STATED_WAIT = re.compile(r"(?i)(?:retryDelay\W+|(?:try again|retry) in )(\d+(?:\.\d+)?) ?(ms|s)")


def stated_wait(body: str, headers: Mapping[str, str]) -> float:
    """Return the seconds that a response asks for, or 0."""
    given = headers.get("retry-after")
    match = _STATED_WAIT.search(body)
    date = parsedate_tz(given or "")
    waits = (
        as_float(headers.get("retry-after-ms")) / 1000,
        mktime_tz(date) - time.time() if date else as_float(given),
        float(match[1]) / (1000 if match[2].lower() == "ms" else 1) if match else 0,
    )
    return next((wait for wait in waits if 0 < wait < float("inf")), 0.0)


def _is_fatal(code: float, body: str) -> bool:
    """Tell whether every further request would meet the same error."""
    if code in (401, 402, 404) or "insufficient_quota" in body:
        return True
    if code == 429:
        return bool(_LONG_QUOTA.search(body))
    if code in (400, 422) and _ABOUT_SETTINGS.search(body):
        return True
    if _ABOUT_INPUT.search(body):
        return False
    if code == 403:
        return bool(_ABOUT_ACCOUNT.search(body))
    return code == 400 and "API key" in body


def describe(status: Any, body: str, headers: Mapping[str, str]) -> Reply:
    """Return the reply that an error response amounts to."""
    code = 429 if status == "rate_limit_exceeded" else as_float(status)
    message = f"HTTP {status}: {' '.join(body.split())[:300]}"
    sizes = _SIZES.search(body)
    limit, requested = (int(n.replace(",", "")) for n in sizes.groups()) if sizes else (0, 0)
    if code == 413 or 0 < limit < requested:
        return Reply(error=TOO_LARGE + message, raw=body, cost=0, retry=False)
    wait = stated_wait(body, headers)
    trouble = None
    fatal = _is_fatal(code, body)
    if (code == 429 and not fatal) or (code == 402 and wait):
        fatal = False
        trouble = RATE_LIMIT
    elif (code in (408, 409) or code >= 500) and not fatal:
        trouble = OUTAGE
    return Reply(
        error=message,
        raw=body,
        cost=None if code in _OUTCOME_UNKNOWN else 0,
        retry=trouble is not None,
        retry_after=wait,
        fatal=fatal,
        trouble=trouble,
    )
