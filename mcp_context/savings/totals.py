"""The ledger, added up: in all, and by day, model and conversation."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from mcp_context.display import counted
from mcp_context.formats import models
from mcp_context.savings.estimate import Estimate, estimates
from mcp_context.savings.prices import Tariff, tariff_of
from mcp_context.store.ledger import Ledger, Reported
from mcp_context.store.store import Conversation, Store

_BYTES_PER_TOKEN = 4


@dataclass
class Tally:
    """Some requests without us (`before`) and with us (`after`). Tokens are of input, as the provider counts them."""

    requests: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    read_backs: int = 0
    summaries: int = 0
    cache_misses: int = 0
    cache_edits: int = 0
    without_usage: int = 0
    without_price: int = 0
    over_window: int = 0
    """Requests that could not have been sent without us, and are priced as a full window."""
    cost_before: float = 0
    """At list prices, with output, whether or not it was billed by the token."""
    cost_after: float = 0
    billed: int = 0
    """Requests that have a price, and are not part of a subscription."""
    billed_saving: float = 0

    @classmethod
    def of(cls, estimate: Estimate, tariff: Tariff | None) -> "Tally":
        sizes, after = estimate.row.sizes, estimate.after
        before = estimate.before if sizes.shadow else _within_window(estimate.before, after, sizes.model)
        cost_before, cost_after = (tariff.cost(before), tariff.cost(after)) if tariff else (0, 0)
        billed = tariff is not None and not sizes.subscription
        return cls(
            requests=1,
            tokens_before=before.input_tokens,
            tokens_after=after.input_tokens,
            read_backs=sizes.read_back,
            summaries=sizes.summary,
            cache_misses=estimate.missed,
            cache_edits=estimate.edited,
            without_usage=not estimate.row.reported.input_tokens,
            without_price=tariff is None,
            over_window=before is not estimate.before,
            cost_before=cost_before,
            cost_after=cost_after,
            billed=billed,
            billed_saving=(cost_before - cost_after) * billed,
        )

    def add(self, other: "Tally") -> None:
        own = vars(self)
        for name, value in vars(other).items():
            own[name] += value

    @property
    def saved_usd(self) -> float | None:
        return self.billed_saving if self.billed else None

    @property
    def saved_share(self) -> float | None:
        """Of the cost without us."""
        return 1 - self.cost_after / self.cost_before if self.cost_before else None

    @property
    def saved_tokens(self) -> int:
        return self.tokens_before - self.tokens_after

    @property
    def brief(self) -> str:
        """The saving, for a table's cell: in dollars, else as a share of the cost, else in tokens."""
        if self.saved_usd is not None:
            return dollars(self.saved_usd)
        return f"{self.saved_tokens:,} tokens" if self.saved_share is None else percent(self.saved_share)

    def as_json(self) -> dict[str, object]:
        counts = {name: int(value) for name, value in vars(self).items() if not name.startswith(("cost", "billed"))}
        saved = {"saved_usd": self.saved_usd, "saved_share": self.saved_share}
        return counts | {name: None if value is None else round(value, 6) for name, value in saved.items()}


@dataclass
class Savings:
    """Either what was saved, or what shadow mode found would have been."""

    shadow: bool
    total: Tally = field(default_factory=Tally)
    by_day: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    by_model: dict[str | None, Tally] = field(default_factory=lambda: defaultdict(Tally))
    by_conversation: dict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    """By namespace and name."""

    def add(self, namespace: str, name: str, estimate: Estimate) -> None:
        at, model = estimate.row.at, estimate.row.sizes.model
        one, day = Tally.of(estimate, tariff_of(model, at)), time.strftime("%Y-%m-%d", time.localtime(at))
        for tally in (self.total, self.by_day[day], self.by_model[model], self.by_conversation[namespace, name]):
            tally.add(one)

    @property
    def sentence(self) -> str:
        total = self.total
        share, usd, tokens = total.saved_share, total.saved_usd, total.saved_tokens
        is_loss = next(amount for amount in (usd, share, tokens) if amount is not None) < 0
        sent = f"{abs(tokens):,} {'more' if tokens < 0 else 'fewer'} input tokens"
        sent += f" ({abs(tokens) / max(total.tokens_before, 1):.0%}) in {counted(total.requests, 'request')}"
        if share is None:
            return f"mcp-context {'would have sent' if self.shadow else 'sent'} {sent}. No price is known for them."
        verb = "would have " * self.shadow + ("cost" if is_loss else "saved")
        more = " more" * is_loss
        if usd is None:
            return f"mcp-context {verb} an estimated {percent(abs(share))}{more} of your usage: {sent}."
        of_bill = f" ({percent(abs(share))})" if total.billed + total.without_price == total.requests else ""
        return f"mcp-context {verb} an estimated {dollars(abs(usd))}{more}{of_bill}: {sent}."

    def as_json(self) -> dict[str, object]:
        return self.total.as_json() | {
            "shadow": self.shadow,
            "by_day": [{"day": day} | tally.as_json() for day, tally in sorted(self.by_day.items())],
            "by_model": [{"model": model} | tally.as_json() for model, tally in self.by_model.items()],
            "by_conversation": [
                {"namespace": namespace, "conversation": name} | tally.as_json()
                for (namespace, name), tally in self.by_conversation.items()
            ],
        }


class Totals:
    """Of some conversations, each given with its namespace, within a span of time."""

    def __init__(
        self, store: Store, held: Iterable[tuple[str, Conversation]], since: float = 0, until: float = math.inf
    ) -> None:
        self.real, self.shadow = Savings(shadow=False), Savings(shadow=True)
        ledger = Ledger(store.database)
        used = {each.id: (namespace, each.name) for namespace, each in held if each.used >= since}
        for id, (namespace, name) in used.items():
            # The whole conversation shows best how its provider counts.
            for estimate in estimates(ledger.billed(id)):
                if since <= estimate.row.at < until:
                    (self.shadow if estimate.row.sizes.shadow else self.real).add(namespace, name, estimate)
        cuts = dict(ledger.cuts(list(used), since, until))
        self.cut_results = sum(each.results for each in cuts.values())
        self.cut_tokens = {
            used[id]: (cut.bytes_before - cut.bytes_after) // _BYTES_PER_TOKEN for id, cut in cuts.items()
        }
        """By conversation, what hooks and `truncate_output` cut, counted once."""

    @property
    def parts(self) -> list[Savings]:
        return [each for each in (self.real, self.shadow) if each.total.requests]

    @property
    def cuts_sentence(self) -> str:
        if not self.cut_results:
            return ""
        tokens = sum(self.cut_tokens.values())
        return f"{counted(self.cut_results, 'long result')} had about {tokens:,} tokens cut on arrival."

    @property
    def line(self) -> str:
        return " ".join(each.sentence for each in self.parts) or self.cuts_sentence or "mcp-context shaped no request."

    def brief(self, namespace: str, name: str) -> str:
        """One conversation's saving, for a table's cell."""
        for each in self.parts:
            if tally := each.by_conversation.get((namespace, name)):
                return tally.brief + " in shadow" * each.shadow
        return f"{tokens:,} tokens cut" if (tokens := self.cut_tokens.get((namespace, name))) else ""


def total_line(
    store: Store, namespace: str, names: Iterable[str] | None = None, *, since: float = 0, until: float = math.inf
) -> str:
    """One line on what was saved in these conversations, or in all of the namespace's, within a span of time."""
    if names is None:
        found = store.conversations(namespace)
    else:
        found = [each for name in set(names) if (each := store.conversation(namespace, name))]
    return Totals(store, ((namespace, each) for each in found), since, until).line


def dollars(amount: float) -> str:
    digits = 4 if 0 < abs(amount) < 0.1 else 2
    return f"{'-' * (round(amount, digits) < 0)}${abs(amount):,.{digits}f}"


def percent(share: float) -> str:
    return f"{share:z.{1 if 0 < abs(share) < 0.095 else 0}%}"


def _within_window(before: Reported, after: Reported, model: str | None) -> Reported:
    """Past its window no request is served, so it has no price. The host would have compacted."""
    window = models.facts(model).window
    if not window or not after.input_tokens <= window < before.input_tokens:
        return before
    read = max(before.cache_read_tokens - (before.input_tokens - window), 0)
    written = min(before.cache_write_tokens, window - read)
    return Reported(window, before.output_tokens, read, written, min(before.long_cache_write_tokens, written))
