"""A judge behind any OpenAI-compatible chat endpoint."""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import not_negative, one_of, positive, score_scale, whole
from judgebudget.judges import http_errors, parsing, prompts
from judgebudget.judges.billing import Prices
from judgebudget.judges.protocol import OUTAGE, RATE_LIMIT, REFUSED, UNREACHABLE, Reply, Request

# An allowance for the chat template that the server wraps round the messages.
_TEMPLATE_TOKENS = 128
# English has about this many bytes to a token, and a judge's brief reasons about this many tokens.
_BYTES_A_TOKEN, _USUAL_REPLY = 4, 150
# Fields of extra_body that say where or for whom a call is made, and not what is asked.
_ROUTING = ("provider", "user", "metadata", "store", "service_tier", "usage")
# Providers whose token cap does not limit reasoning.
_UNCAPPED = re.compile(r"(?i)grok|(?:^|\.)x\.ai$")
# Where max_tokens is refused.
_OPENAI_HOST = re.compile(r"(^|\.)(openai|azure)\.com$")
_OPENAI_MODEL = re.compile(r"gpt-[5-9]|o\d\b")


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
        The price of a call; 0 for a local model, with a campaign's ``max_calls``.
    input_price, output_price : float, optional
        Prices for a million tokens. With no price at all, the campaign's costs are charged.
    max_tokens : int
        The cap on a reply, reasoning included.
    token_parameter : {"max_tokens", "max_completion_tokens"}, optional
        The cap's name. The default is the second at OpenAI and Azure, and for OpenAI's reasoning
        models under their own names anywhere. Otherwise it is the first, which Ollama needs.
    temperature : float, optional
        Sent only if given. At 0 the judge is asked no question twice.
    logprobs : bool
        Return P(first wins), or the expected score, from the verdict token's probabilities.
    timeout : float
        Seconds to wait for a reply.
    extra_body : mapping, optional
        More fields for the request, such as OpenRouter's ``provider``.
    pass_fail : bool
        Ask whether an answer passes the rubric, which gives the score 1 or 0.
    verdict_first : bool
        Ask for the verdict before the reasons. After reasons its probability is near 0 or 1, so
        use this with `logprobs`. A reply may then be cut short by a small `max_tokens`.
    json_schema : bool
        Have the server hold the reply to a JSON schema, where it can.
    cached_input_price, cache_write_price : float, optional
        Prices for a million tokens read from, and written to, the provider's cache. The defaults
        are the input price and 1.25 times it.
    fee : float
        A share that is added to every bill, such as 0.05 for a router.
    reasoning_tokens : int
        An allowance in the worst case for reasoning that the cap does not limit, as at xAI.
    requests_per_minute, tokens_per_minute : float, optional
        Your limits. Without them, a run finds its pace from the server's refusals.
    show : sequence of str
        Further columns of the answers that the judge is shown, such as "context". They are part of
        the question, and of its price.

    Examples
    --------
    >>> judge = OpenAIJudge(
    ...     "llama3.2", base_url="http://localhost:11434/v1", pass_fail=True, price_per_call=0.002
    ... )
    >>> judge.worst_cost(Request(1, "local", item="x", text="Paris."))
    0.002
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
    token_parameter: str | None = None
    temperature: float | None = None
    logprobs: bool = False
    timeout: float = 120.0
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    pass_fail: bool = False
    verdict_first: bool = False
    json_schema: bool = False
    cached_input_price: float | None = None
    cache_write_price: float | None = None
    fee: float = 0.0
    reasoning_tokens: int = 0
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    show: Sequence[str] = ()

    def __post_init__(self) -> None:
        if urlsplit(str(self.base_url)).scheme not in ("http", "https"):
            raise JudgeBudgetError("base_url must start with http:// or https://.")
        shown = [self.show] if isinstance(self.show, str) else self.show
        object.__setattr__(self, "show", tuple(map(str, shown)))
        if self.scale is not None:
            object.__setattr__(self, "scale", score_scale(self.scale))
        if (self.input_price is None) != (self.output_price is None):
            raise JudgeBudgetError("Give both input_price and output_price, for a million tokens.")
        for name in (*Prices._fields, "timeout", "requests_per_minute", "tokens_per_minute"):
            if getattr(self, name) is not None:
                check = not_negative if name in Prices._fields else positive
                object.__setattr__(self, name, check(getattr(self, name), name))
        if self.pass_fail and self.scale not in (None, (0, 1)):
            raise JudgeBudgetError(
                "pass_fail gives the scores 0 and 1, so the scale must be (0, 1)."
            )
        whole(self.max_tokens, "max_tokens")
        whole(self.reasoning_tokens, "reasoning_tokens", 0)
        one_of(self._cap_name, "token_parameter", ("max_tokens", "max_completion_tokens"))
        reserved = {"n", "stream", "model", "messages", "max_tokens", "max_completion_tokens"}
        clash = reserved & set(self.extra_body)
        if clash:
            raise JudgeBudgetError(f"extra_body cannot set {listing(clash)}: it changes the cost.")

    @property
    def deterministic(self) -> bool:
        """Whether the temperature is 0."""
        return self.temperature == 0

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the answers. Keys and addresses are not among them."""
        named = ("model", "rubric", "scale", "temperature", "logprobs")
        styles = {name: on for name, on in self._style._asdict().items() if on}
        told = {name: value for name, value in self.extra_body.items() if name not in _ROUTING}
        code = hashlib.sha256(json.dumps(told, sort_keys=True, default=str).encode()).hexdigest()
        more = {"extra_body": code[:12] if told else None}
        return {name: getattr(self, name) for name in named} | styles | more

    @property
    def caution(self) -> str | None:
        """Why no worst case is known, if that is so."""
        if self._prices.of(0, 0) is None:
            return "it has no prices, so a bill above its listed cost could pass the budget."
        names = (self.model, urlsplit(self.base_url).hostname or "")
        if self.output_price and not self.reasoning_tokens and any(map(_UNCAPPED.search, names)):
            return (
                "max_tokens does not limit this model's reasoning, so a call has no worst case and "
                "the budget could be passed. Allow for it with reasoning_tokens=."
            )
        return None

    @property
    def _cap_name(self) -> str:
        if self.token_parameter is not None:
            return self.token_parameter
        host = urlsplit(self.base_url).hostname or ""
        is_openai = _OPENAI_HOST.search(host) or _OPENAI_MODEL.match(self.model)
        return "max_completion_tokens" if is_openai else "max_tokens"

    @property
    def _style(self) -> prompts.Style:
        return prompts.Style(self.pass_fail, self.verdict_first, self.json_schema, tuple(self.show))

    @property
    def _prices(self) -> Prices:
        return Prices(*(getattr(self, name) for name in Prices._fields))

    def _prompt(self, request: Request) -> bytes:
        body = self.body(request)
        parts = [message["content"] for message in body["messages"]]
        parts.append(str(body.get("response_format", "")))
        return "".join(parts).encode(errors="replace")

    def worst_cost(self, request: Request) -> float | None:
        """Return the most that a call can cost: a token for every byte, and a full reply."""
        return self._prices.worst(
            len(self._prompt(request)) + _TEMPLATE_TOKENS, self.max_tokens + self.reasoning_tokens
        )

    def typical_cost(self, request: Request) -> float | None:
        """Return what a call is likely to cost."""
        return self._prices.of(
            len(self._prompt(request)) / _BYTES_A_TOKEN, min(self.max_tokens, _USUAL_REPLY)
        )

    def seconds_a_call(self, request: Request) -> float:
        """Return the share of a minute's limits that a call takes. Limiters count the whole cap."""
        tokens = len(self._prompt(request)) / 3 + self.max_tokens if self.tokens_per_minute else 0
        return 60 * max(
            1 / (self.requests_per_minute or float("inf")), tokens / (self.tokens_per_minute or 1)
        )

    def body(self, request: Request) -> dict[str, Any]:
        """Return the chat completion request, for a live call or a batch file."""
        body: dict[str, Any] = {
            "model": self.model,
            "messages": prompts.messages(request, self.rubric, self.scale, self._style),
            self._cap_name: self.max_tokens,
        }
        if self.temperature is not None:
            body["temperature"] = self.temperature
        if self.logprobs:
            body |= {"logprobs": True, "top_logprobs": 20}
        if self.json_schema:
            body["response_format"] = prompts.schema(request, self.scale, self._style)
        return body | dict(self.extra_body)

    def __call__(self, request: Request) -> Reply:
        """Make exactly one call. Whatever goes wrong comes back as a reply with an error."""
        try:
            import openai
        except ImportError:
            return Reply(error="the package openai is not installed", cost=0, fatal=True)
        key = os.environ.get(self.api_key_env, "").strip() if self.api_key_env else ""
        if self.api_key_env and not key:
            return Reply(error="the variable that api_key_env names is not set", cost=0, fatal=True)
        body = self.body(request)
        chat = _client(self.base_url, key, self.timeout).chat
        try:
            create = chat.completions.with_raw_response.create
            response = create(
                model=body.pop("model"), messages=body.pop("messages"), extra_body=body
            )
            reply = self.read(request, 200, response.text, response.headers)
        except openai.APIStatusError as error:
            reply = self.read(
                request, error.status_code, error.response.text, error.response.headers
            )
        except openai.APIConnectionError as error:
            cause = type(error.__cause__).__name__
            if cause in ("ConnectError", "ConnectTimeout", "LocalProtocolError"):
                reply = Reply(
                    error=f"connection failed: {error.__cause__}", cost=0, trouble=UNREACHABLE
                )
            else:
                timed_out = isinstance(error, openai.APITimeoutError)
                if timed_out:
                    problem = f"no reply in {self.timeout:g} s"
                else:
                    problem = f"connection failed: {error.__cause__}"
                reply = Reply(error=problem, trouble=OUTAGE)
        # Some servers quote the key back. A short one is a placeholder, and may be any word.
        if len(key) >= 8:
            raw = reply.raw and reply.raw.replace(key, "[key]")
            message = reply.error and reply.error.replace(key, "[key]")
            reply = replace(reply, raw=raw, error=message)
        return reply

    def read(self, request: Request, status: Any, text: str, headers: Mapping[str, str]) -> Reply:
        """Read a response. One with HTTP 200 may still hold anything."""
        if status != 200:
            return http_errors.describe(status, text, headers)
        reply = Reply(raw=text, error="the body is no chat completion")
        try:
            body = json.loads(text)
            reply = replace(reply, **self._prices.usage(body.get("usage"))._asdict())
            if body.get("choices"):
                return self._read_choice(request, body["choices"][0], reply)
            refusal = http_errors.describe(body["error"].get("code"), text, headers)
        except (ValueError, LookupError, TypeError, AttributeError):
            return reply
        # A model may have run before any error but a rate limit.
        free = refusal.trouble == RATE_LIMIT and reply.cost is None
        return replace(refusal, cost=0 if free else reply.cost, retry=not refusal.fatal)

    def _read_choice(self, request: Request, choice: Mapping[str, Any], reply: Reply) -> Reply:
        message = choice.get("message") or {}
        finish = choice.get("finish_reason")
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        reply = replace(reply, raw=content or reply.raw, retry=False)
        if message.get("refusal") or str(finish).startswith("content_filter"):
            words = str(message.get("refusal") or content or finish)
            return replace(
                reply, raw=message.get("refusal") or reply.raw, error=REFUSED + words[:200]
            )
        if finish == "error":
            return replace(
                reply,
                error="the provider failed in mid-reply: "
                f"{str(choice.get('error', content))[:200]}",
                retry=True,
            )
        if _cut_short(self._prompt(request), reply.input_tokens or 0):
            return replace(
                reply,
                error=f"the prompt was cut short at {reply.input_tokens} tokens: "
                "raise the server's context size",
            )
        logprobs = (choice.get("logprobs") or {}).get("content") or []
        value = self._value(request, content, logprobs, finish == "length")
        if value is None and finish == "length":
            return replace(
                reply,
                error=f"truncated at {self.max_tokens} tokens: raise max_tokens, the token cap",
            )
        if value is not None and self.logprobs and not logprobs and not vars(self).get("_warned"):
            object.__setattr__(self, "_warned", True)
            warn(f"{self.model} returns no logprobs, so its stated verdicts are used.")
        problem = None if value is not None else "no valid verdict or score in the reply"
        return replace(reply, value=value, error=problem, retry=not self.deterministic)

    def _value(
        self, request: Request, content: str, logprobs: list[Any], cut: bool
    ) -> float | None:
        shown = [request.text, request.first_text, request.second_text, request.prompt]
        words = content
        first = self.verdict_first
        if self.show:
            shown += [*request.columns.values(), *request.second_columns.values()]
        texts = [text for text in shown if text]
        field_only = parsing.json_field(content) if self.json_schema else None
        if field_only is not None:
            words = field_only
            first = True
            texts = []
        options: Any = parsing.PASS_WORDS if self.pass_fail else self.scale
        if request.item is None:
            options = parsing.PAIR_WORDS
        if isinstance(options, tuple):
            parsed = parsing.parse_score(words, options, texts, first)
        else:
            parsed = parsing.parse_verdict(words, texts, first, options)
        # A reply that was cut counts only if its verdict came first, and something came after it.
        if parsed is None or (
            cut and not (self.verdict_first and content[parsed.span[1] :].lstrip("."))
        ):
            return None
        tokens = [
            (t["token"], [(o["token"], o["logprob"]) for o in t.get("top_logprobs") or []])
            for t in (logprobs if self.logprobs else [])
        ]
        expected = parsing.expected_value(content, parsed, tokens, options)
        return parsed.value if expected is None else round(expected, 12)


def _cut_short(prompt: bytes, tokens: int) -> bool:
    """Tell whether a server counted too few tokens to have read the whole prompt.

    Prose has four or five bytes to a token, once runs of one character count once. A cut is
    suspected from 12, or from 6.5 at a count that is about a power of two, as context sizes are.
    """
    if tokens < 1020:
        return False
    at_a_limit = abs(tokens - 2 ** round(math.log2(tokens))) <= 8
    return (
        len(re.sub(rb"(?s)(.)\1{3,}", rb"\1", prompt)) / tokens > (6.5 if at_a_limit else 12)
        or len(prompt) / tokens > 20
    )


@lru_cache(maxsize=16)
def _client(base_url: str, key: str, timeout: float) -> Any:
    """Return a client that never retries by itself, so that the ledger sees every call."""
    import openai

    headers: dict[str, Any] = {}
    # The SDK takes these from the environment, where they are meant for OpenAI alone.
    if urlsplit(base_url).hostname != "api.openai.com":
        custom = re.findall(r"(?m)^\s*([^:\n]+?)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
        headers = dict.fromkeys([*custom, "OpenAI-Organization", "OpenAI-Project"], openai.Omit())
        headers = {
            name: value for name, value in headers.items() if name.lower() != "authorization"
        }
        headers["Authorization"] = f"Bearer {key or 'none'}"
    return openai.OpenAI(
        base_url=base_url,
        api_key=key or "none",
        timeout=timeout,
        max_retries=0,
        default_headers=headers,
    )
