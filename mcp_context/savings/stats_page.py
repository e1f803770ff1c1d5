"""The page of `stats --html`. It holds numbers and names, and none of a conversation's text."""

from datetime import date, timedelta

from mcp_context.savings import markup, statement
from mcp_context.savings.chart import round_step
from mcp_context.savings.totals import Savings, Tally, Totals, dollars, percent

_WIDTH, _HEIGHT = 960, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 16, 16, 28
_FEWEST_DAYS, _MOST_DAYS, _MOST_LABELS = 7, 90, 10


def page(totals: Totals, source: str) -> str:
    sections = [_section(each) for each in totals.parts] or [f"<h1>{markup.text(totals.line)}</h1>"]
    body = [f'<p class="source">{markup.text(source)}</p>', *sections, markup.notes(statement.notes(totals))]
    return markup.document("mcp-context savings", "\n".join(body))


def _section(savings: Savings) -> str:
    in_dollars = savings.total.billed == savings.total.requests
    parts = [
        f"<h1>{markup.text(savings.sentence)}</h1>",
        f"<h2>{'Cost' if in_dollars else 'Input tokens'} by day</h2>",
        markup.legend([("whole", "Without mcp-context"), ("ours", "With it"), ("loss", "With it, at a loss")]),
        f'<div class="wide">{_chart(savings, in_dollars)}</div>',
    ]
    for head, rows, losses, _ in statement.tables(savings, whole=True):
        parts.append(f"<h2>By {head[0].lower()}</h2>")
        parts.append(markup.table(head, zip(("loss" * loss for loss in losses), rows, strict=True)))
    return "\n".join(parts)


def _chart(savings: Savings, in_dollars: bool) -> str:
    first, last = (date.fromisoformat(pick(savings.by_day)) for pick in (min, max))
    count = min(max((last - first).days + 1, _FEWEST_DAYS), _MOST_DAYS)
    days = [str(last - timedelta(back)) for back in reversed(range(count))]

    def amounts(tally: Tally) -> tuple[float, float]:
        """In cents, or in tokens."""
        in_cents = 100 * tally.cost_before, 100 * tally.cost_after
        return in_cents if in_dollars else (tally.tokens_before, tally.tokens_after)

    most = max(max(amounts(savings.by_day[day])) for day in days if day in savings.by_day)
    step = round_step(most / 4)
    ceiling, slot = step * (int(most) // step + 1), (_WIDTH - _LEFT - _RIGHT) / count
    bar = min(slot * 0.38, 36)

    def y(amount: float) -> float:
        return round(_TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - amount / ceiling), 1)

    shapes = []
    for amount in range(0, ceiling + 1, step):
        label = f"${amount / 100:,.{2 * (step < 100)}f}" if in_dollars else _tokens(amount)
        shapes.append(f'<path class="grid" d="M{_LEFT} {y(amount)}H{_WIDTH - _RIGHT}"/>')
        shapes.append(f'<text x="{_LEFT - 8}" y="{y(amount) + 4}" text-anchor="end">{label}</text>')
    for index, day in enumerate(days):
        middle = _LEFT + slot * (index + 0.5)
        if (count - 1 - index) % -(-count // _MOST_LABELS) == 0:
            shapes.append(f'<text x="{middle:.1f}" y="{y(0) + 18}" text-anchor="middle">{day[5:]}</text>')
        if tally := savings.by_day.get(day):
            before, after = amounts(tally)
            saved = dollars((before - after) / 100) if in_dollars else percent(1 - after / max(before, 1))
            for kind, left, height in (
                ("whole", middle - bar, before),
                ("loss" if after > before else "ours", middle, after),
            ):
                shapes.append(
                    f'<rect class="{kind}" x="{left:.1f}" y="{y(height)}" width="{bar:.1f}" '
                    f'height="{y(0) - y(height):.1f}"><title>{day}: {saved} saved</title></rect>'
                )
    return "\n".join([f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="group" aria-label="By day">', *shapes, "</svg>"])


def _tokens(amount: int) -> str:
    return next((f"{amount / unit:g}{sign}" for unit, sign in ((1e6, "M"), (1e3, "k")) if amount >= unit), str(amount))
