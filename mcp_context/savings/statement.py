"""The ledger's totals as tables and notes, for `stats` in a terminal and on its page."""

from collections.abc import Iterator
from typing import NamedTuple

from mcp_context.display import counted
from mcp_context.savings.totals import Savings, Tally, Totals, dollars, percent

_MOST_DAYS, _MOST_CONVERSATIONS = 14, 10


class Table(NamedTuple):
    head: tuple[str, ...]
    rows: list[tuple[str, ...]]
    losses: list[bool]
    left_out: str
    """A sentence, where there are more rows."""


def tables(savings: Savings, *, whole: bool) -> Iterator[Table]:
    days = sorted(savings.by_day.items(), reverse=True)
    by_model = [(model or "(not named)", tally) for model, tally in savings.by_model.items()]
    by_conversation = [(name, tally) for (_, name), tally in savings.by_conversation.items()]
    in_dollars = savings.total.saved_usd is not None
    for noun, found, most in (
        ("day", days, _MOST_DAYS),
        ("model", _largest_first(by_model), len(by_model)),
        ("conversation", _largest_first(by_conversation), _MOST_CONVERSATIONS),
    ):
        shown = found if whole else found[:most]
        head = (noun.title(), "Requests", "Tokens without", "With", *["Saved"] * in_dollars, "Of the cost")
        more = len(found) - len(shown)
        yield Table(
            (*head, "Read-backs", "Cache misses", "Cache edits"),
            [_row(label, tally, in_dollars) for label, tally in shown],
            [(tally.saved_share or tally.saved_tokens) < 0 for _, tally in shown],
            f"--json and --html have {counted(more, f'more {noun}')}." if more else "",
        )


def notes(totals: Totals) -> list[str]:
    total = Tally()
    for each in totals.parts:
        total.add(each.total)
    subscribed = total.requests - total.billed - total.without_price
    sentences = [
        total.requests
        and "These are estimates at list prices: the same requests unshrunk, with the same cache misses, less what "
        "was sent. Caching again, read-backs and summaries are paid for out of the saving.",
        totals.shadow.total.requests
        and "In shadow mode the model read nothing back, so that cost is missing from what would have been saved.",
        subscribed
        and f"A subscription is not billed by the token, so no dollars are shown for {_of(subscribed, total)}.",
        total.without_price and f"No price is known for the model of {_of(total.without_price, total)}.",
        total.without_usage
        and f"No usage was reported for {_of(total.without_usage, total)}, so those have our count, and no output.",
        total.over_window
        and f"Unshrunk, {_of(total.over_window, total)} would not have fitted the window, and are priced as a full "
        "one. A host that compacts would have paid less than that.",
        totals.cut_results
        and f"{totals.cuts_sentence} Money is claimed for that only in requests that mcp-context shaped.",
    ]
    return [sentence for sentence in sentences if isinstance(sentence, str)]


def _of(count: int, total: Tally) -> str:
    return f"{count:,} of {counted(total.requests, 'request')}"


def _largest_first(found: list[tuple[str, Tally]]) -> list[tuple[str, Tally]]:
    return sorted(found, key=lambda each: -each[1].tokens_before)


def _row(label: str, tally: Tally, in_dollars: bool) -> tuple[str, ...]:
    usd, share = tally.saved_usd, tally.saved_share
    sizes = (f"{count:,}" for count in (tally.requests, tally.tokens_before, tally.tokens_after))
    events = (f"{count:,}" for count in (tally.read_backs, tally.cache_misses, tally.cache_edits))
    money = ["" if usd is None else dollars(usd)] * in_dollars
    return (label, *sizes, *money, "" if share is None else percent(share), *events)
