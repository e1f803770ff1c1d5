"""What a request costs at list prices, from the data that genai-prices bundles. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from mcp_context.formats import models
from mcp_context.store.ledger import Reported

_HOUR = 3600


class Rate(NamedTuple):
    """Dollars for a token. A tier's price applies to the whole of a request whose input is above its start."""

    base: float
    tiers: tuple[tuple[int, float], ...] = ()

    def at(self, input_tokens: int) -> float:
        return next((price for start, price in reversed(self.tiers) if input_tokens > start), self.base)

    def times(self, multiple: float) -> "Rate":
        return Rate(self.base * multiple, tuple((start, price * multiple) for start, price in self.tiers))


class Tariff(NamedTuple):
    """genai-prices can price a usage itself, but takes 25 times as long, and a ledger may have a million rows."""

    input: Rate
    output: Rate
    read: Rate
    write: Rate
    long_write: Rate

    def cost(self, usage: Reported) -> float:
        whole, output, read, written, long = usage
        counts = (max(whole - read - written, 0), output, read, max(written - long, 0), min(long, written))
        return sum(count * rate.at(whole) for count, rate in zip(counts, self, strict=True))


def tariff_of(model: str | None, at: float) -> Tariff | None:
    """As it was at that time. None for a model with no known price."""
    return _tariff(model, int(at // _HOUR)) if model else None


@lru_cache(maxsize=4096)
def _tariff(model: str, hour: int) -> Tariff | None:
    if (listing := models.listing(model)) is None:
        return None
    prices = listing.get_prices(datetime.fromtimestamp(hour * _HOUR, UTC))
    plain, output, read, write, long = (
        _rate(getattr(prices, f"{name}_mtok"))
        for name in ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    )
    return plain and Tariff(plain, output or Rate(0), read or plain, write or plain, long or write or plain)


def _rate(per_million: Any) -> Rate | None:
    if per_million is None:
        return None
    tiers = tuple((tier.start, float(tier.price) / 1e6) for tier in getattr(per_million, "tiers", ()))
    return Rate(float(getattr(per_million, "base", per_million)) / 1e6, tiers)
