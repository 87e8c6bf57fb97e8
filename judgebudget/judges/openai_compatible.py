"""A judge behind any OpenAI-compatible chat endpoint."""

import json
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from judgebudget.data.checks import as_float, one_of, positive, score_scale, whole
from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.judges import prompts
from judgebudget.judges.protocol import Reply, Request

# An allowance for the chat template that the server wraps round the messages.
_TEMPLATE_TOKENS = 128
# The model may have run, and been billed, although a gateway gave up on it.
_OUTCOME_UNKNOWN = (408, 502, 504, 524)


@dataclass(frozen=True, eq=False)
class OpenAIJudge:
    """Ask a chat model for scores or verdicts. Needs the extra ``judgebudget[openai]``.

    Parameters
    ----------
    model : str
        The model's name at the endpoint.
    base_url : str
        The endpoint. There is no default.
    api_key_env : str, optional
        The environment variable that holds the key. Without it no key is sent.
    rubric : str
        What to judge by. It is used as written.
    scale : (float, float), optional
        The lowest and highest score; needed for scores only.
    price_per_call : float, optional
        The price of a call.
    input_price, output_price : float, optional
        Prices for a million tokens. With no price at all, the campaign's costs are charged.
    max_tokens : int
        The cap on a reply, reasoning included.
    token_parameter : {"max_tokens", "max_completion_tokens"}
        The cap's name. OpenAI's reasoning models need the second; Ollama reads only the first.
    temperature : float, optional
        Sent only if given. At 0 the judge is asked no question twice.
    logprobs : bool
        Return P(first wins), or the expected score, from the verdict token's probabilities.
    timeout : float
        Seconds to wait for a reply.
    extra_body : mapping, optional
        More fields for the request, such as OpenRouter's ``provider``.
    """

    model: str
    _: KW_ONLY
    base_url: str
    api_key_env: str | None = None
    rubric: str = prompts.DEFAULT_RUBRIC
    scale: tuple[float, float] | None = None
    price_per_call: float | None = None
    input_price: float | None = None
    output_price: float | None = None
    max_tokens: int = 512
    token_parameter: str = "max_tokens"
    temperature: float | None = None
    logprobs: bool = False
    timeout: float = 120.0
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if urlsplit(str(self.base_url)).scheme not in ("http", "https"):
            raise JudgeBudgetError("base_url must start with http:// or https://.")
        if self.scale is not None:
            object.__setattr__(self, "scale", score_scale(self.scale))
        if (self.input_price is None) != (self.output_price is None):
            raise JudgeBudgetError("Give both input_price and output_price, for a million tokens.")
        for name in ("price_per_call", "input_price", "output_price", "timeout"):
            if getattr(self, name) is not None:
                positive(getattr(self, name), name)
        whole(self.max_tokens, "max_tokens")
        one_of(self.token_parameter, "token_parameter", ("max_tokens", "max_completion_tokens"))
        own = {"n", "stream", "model", "messages", "max_tokens", "max_completion_tokens"}
        if clash := own & set(self.extra_body):
            raise JudgeBudgetError(f"extra_body cannot set {listing(clash)}: it changes the cost.")

    @property
    def deterministic(self) -> bool:
        """Whether the temperature is 0."""
        return self.temperature == 0

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the answers. Keys and addresses are not among them."""
        return {
            n: getattr(self, n) for n in ("model", "rubric", "scale", "temperature", "logprobs")
        }

    def _price(self, input_tokens: float, output_tokens: float) -> float | None:
        if self.input_price is None or self.output_price is None:
            return self.price_per_call
        tokens = input_tokens * self.input_price + output_tokens * self.output_price
        return tokens / 1e6 + (self.price_per_call or 0)

    def worst_cost(self, request: Request) -> float | None:
        """Return the most that a call can cost: a token for every byte, and a full reply."""
        sent = prompts.messages(request, self.rubric, self.scale)
        size = sum(len(message["content"].encode(errors="replace")) for message in sent)
        return self._price(size + _TEMPLATE_TOKENS, self.max_tokens)

    def __call__(self, request: Request) -> Reply:
        """Make exactly one call. Whatever goes wrong comes back as a reply with an error."""
        try:
            import openai
        except ImportError:
            return Reply(error="the package openai is not installed", cost=0, fatal=True)
        key = os.environ.get(self.api_key_env, "").strip() if self.api_key_env else ""
        if self.api_key_env and not key:
            return Reply(error="the variable that api_key_env names is not set", cost=0, fatal=True)
        options: dict[str, Any] = {self.token_parameter: self.max_tokens}
        if self.temperature is not None:
            options["temperature"] = self.temperature
        if self.logprobs:
            options |= {"logprobs": True, "top_logprobs": 20}
        try:
            response = _client(
                self.base_url, key, self.timeout
            ).chat.completions.with_raw_response.create(
                model=self.model,
                messages=prompts.messages(request, self.rubric, self.scale),
                extra_body=dict(self.extra_body),
                **options,
            )
            reply = self._read(response.text, request)
        except openai.APIStatusError as error:
            reply = _refusal(error.status_code, error.response.text, error.response.headers)
        except openai.APITimeoutError:
            reply = Reply(error=f"no reply in {self.timeout:g} s")
        except openai.APIConnectionError as error:
            never_left = type(error.__cause__).__name__ in ("ConnectError", "LocalProtocolError")
            reply = Reply(
                error=f"connection failed: {error.__cause__}", cost=0 if never_left else None
            )
        # Some servers quote the key back. A short one is a placeholder, and may be any word.
        if len(key) >= 8:
            raw, problem = (
                text and text.replace(key, "[key]") for text in (reply.raw, reply.error)
            )
            reply = replace(reply, raw=raw, error=problem)
        return reply

    def _read(self, text: str, request: Request) -> Reply:
        """Read a body that came with HTTP 200, which may still hold anything."""
        reply = Reply(raw=text, error="the body is no chat completion")
        try:
            body = json.loads(text)
            reply = replace(reply, **self._usage(body.get("usage") or {}))
            if not body.get("choices"):
                refusal = _refusal(body["error"].get("code"), text, {})
                return replace(reply, error=refusal.error, fatal=refusal.fatal)
            choice = body["choices"][0]
            content = choice["message"].get("content") or ""
            if choice.get("finish_reason") == "length":
                advice = f"truncated at {self.max_tokens} tokens: raise max_tokens, the token cap"
                return replace(reply, raw=content or text, error=advice, retry=False)
            value = self._value(
                content, (choice.get("logprobs") or {}).get("content") or [], request
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            return reply
        problem = None if value is not None else "no valid verdict or score in the reply"
        return replace(reply, value=value, raw=content, error=problem, retry=not self.deterministic)

    def _usage(self, usage: Mapping[str, Any]) -> dict[str, Any]:
        read, written, cost = (
            as_float(usage.get(n)) for n in ("prompt_tokens", "completion_tokens", "cost")
        )
        # Some servers count reasoning in the total alone.
        written = max(written, as_float(usage.get("total_tokens")) - read)
        counted = read > 0 and written >= 0
        priced = self._price(read, written) if counted else None
        return {
            "cost": cost if cost > 0 else priced,
            "input_tokens": int(read) if counted else None,
            "output_tokens": int(written) if counted else None,
        }

    def _value(self, content: str, logprobs: list[Any], request: Request) -> float | None:
        texts = [text for text in (request.text, request.first_text, request.second_text) if text]
        scale = None if request.item is None else self.scale
        parsed = (
            prompts.parse_score(content, scale, texts)
            if scale
            else prompts.parse_verdict(content, texts)
        )
        if parsed is None:
            return None
        tokens = [
            (t["token"], [(o["token"], o["logprob"]) for o in t.get("top_logprobs") or []])
            for t in (logprobs if self.logprobs else [])
        ]
        expected = prompts.expected_value(content, parsed[1], tokens, scale)
        return parsed[0] if expected is None else round(expected, 12)


@lru_cache(maxsize=16)
def _client(base_url: str, key: str, timeout: float) -> Any:
    """Return a client that never retries by itself, so that the ledger sees every call."""
    import openai

    return openai.OpenAI(base_url=base_url, api_key=key or "none", timeout=timeout, max_retries=0)


def _refusal(status: Any, body: str, headers: Mapping[str, str]) -> Reply:
    """Describe an error response."""
    fatal = status in (401, 402, 403, 404) or "insufficient_quota" in body
    wait = as_float(headers.get("retry-after"))
    return Reply(
        error=f"HTTP {status}: {' '.join(body.split())[:200]}",
        raw=body,
        cost=None if status in _OUTCOME_UNKNOWN else 0,
        retry=status in (408, 409, 429) or as_float(status) >= 500,
        retry_after=min(wait, 600.0) if wait > 0 else 0.0,
        fatal=fatal,
    )
