"""What a call costs: at worst, and by the usage that the provider reports."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from judgebudget.io.checks import as_float

# OpenAI charges this much of the input price for tokens that it writes to its cache.
_CACHE_WRITE = 1.25


class Usage(NamedTuple):
    """The fields of a `Reply` that come from the provider's usage."""

    cost: float | None
    input_tokens: int | None
    output_tokens: int | None
    billed: bool


def _count(usage: Any, *path: str) -> float:
    for name in path:
        usage = usage.get(name) if isinstance(usage, Mapping) else None
    return as_float(usage) if as_float(usage) > 0 else 0.0


class Prices(NamedTuple):
    """The price fields of `OpenAIJudge`."""

    price_per_call: float | None
    input_price: float | None
    output_price: float | None
    cached_input_price: float | None
    cache_write_price: float | None
    fee: float

    def of(self, read: float, written: float, cached: float = 0, stored: float = 0) -> float | None:
        """Return the cost of these tokens. The `cached` and the `stored` are among those `read`."""
        if self.input_price is None or self.output_price is None:
            return self.price_per_call and self.price_per_call * (1 + self.fee)
        reused = self.input_price if self.cached_input_price is None else self.cached_input_price
        storing = self.cache_write_price
        if storing is None:
            storing = _CACHE_WRITE * self.input_price
        fresh = max(read - cached - stored, 0)
        tokens = fresh * self.input_price + cached * reused + stored * storing
        tokens += written * self.output_price
        return (tokens / 1e6 + (self.price_per_call or 0)) * (1 + self.fee)

    def worst(self, read: float, written: float) -> float | None:
        """Return the cost of these tokens if the cache does its worst."""
        plain = self.of(read, written)
        return plain and max(plain, self.of(read, written, stored=read) or 0)

    def usage(self, usage: Any) -> Usage:
        """Read a completion's usage. The provider's own figure outranks the listed prices."""
        read = _count(usage, "prompt_tokens")
        written = _count(usage, "completion_tokens")
        reasoning = _count(usage, "completion_tokens_details", "reasoning_tokens")
        # Some servers count reasoning in the total alone, or beside the completion.
        if reasoning > written:
            written += reasoning
        written = max(written, _count(usage, "total_tokens") - read)
        details = "prompt_tokens_details"
        cached = _count(usage, details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens")
        stored = _count(usage, details, "cache_write_tokens") or _count(usage, "cache_write_tokens")
        priced = self.of(read, written, cached, stored) if read else None
        cost = _count(usage, "cost")
        upstream = _count(usage, "cost_details", "upstream_inference_cost")
        # With the user's own provider key, OpenRouter's cost is only its fee.
        own_key = usage.get("is_byok", upstream > cost) if isinstance(usage, Mapping) else False
        if own_key:
            cost += upstream or (priced or 0) / (1 + self.fee)
        tokens_in, tokens_out = (int(read), int(written)) if read else (None, None)
        return Usage(cost or priced, tokens_in, tokens_out, billed=cost > 0)
