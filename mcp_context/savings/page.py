"""The page of `replay --html`."""

from html import escape

from mcp_context.display import counted, one_line
from mcp_context.replay.blocks import Block
from mcp_context.savings import markup
from mcp_context.savings.changes import Change, Step
from mcp_context.savings.chart import chart
from mcp_context.savings.markup import text
from mcp_context.savings.report import HEAD, Overview, Report
from mcp_context.store.records import call_label


def page(report: Report, overview: Overview | None = None) -> str:
    """Of one conversation, under the `overview` of several that it is one of."""
    legend = [(way.key, way.label) for way in report.ways] + [("fold", "Fold"), ("cut", "Cut on arrival")]
    if report.restarts:
        legend.append(("restart", "The host's own compaction or rewind"))
    steps = [_step(step, is_first=number == 0) for number, step in enumerate(report.steps)]
    body = [
        f'<p class="source">{text(report.source)}</p>',
        f"<h1>{text(report.headline)}</h1>",
        f"<p>{text(report.caveat)}</p>" if report.caveat else "",
        markup.table(HEAD, ((way.key, way.row()) for way in report.ways)),
        "<h2>Tokens per request</h2>",
        markup.legend(legend),
        f'<div class="wide">{chart(report)}</div>',
        markup.notes(report.notes),
        "<h2>What the model saw</h2>",
        "\n".join(steps) or "<p>Every result, whole.</p>",
    ]
    if overview:
        table = markup.table(overview.HEAD, (("", row) for row in overview.rows()))
        body[:0] = [f"<h1>{text(overview.headline)}</h1>", table, "<h2>The longest of them</h2>"]
    return markup.document(f"mcp-context replay: {report.source}", "\n".join(body))


def _step(step: Step, *, is_first: bool) -> str:
    parts = [f'<h3 id="request-{step.request}">{step.summary}</h3>']
    parts += (_change(change, opened=is_first and index == 0) for index, change in enumerate(step.changes))
    if step.left:
        calls = "\n".join(one_line(_label(result)) for result in step.left)
        summary = f"<code>{counted(len(step.left), 'call')} left the request, and their results with them</code>"
        parts.append(f"<details><summary>{summary}</summary><pre>\n{escape(calls)}</pre></details>")
    return "\n".join(parts)


def _label(result: Block) -> str:
    return f"{result.call.tool[:80]}({call_label(result.call.text)})" if result.call else "result"


def _change(change: Change, *, opened: bool) -> str:
    original, shown, _ = change
    sides = (("Original", original), ("What the model saw", shown))
    # A parser drops the first line feed after <pre>.
    figures = (f"<figure><figcaption>{title}</figcaption><pre>\n{text(b.text)}</pre></figure>" for title, b in sides)
    return (
        f"<details{' open' * opened}><summary><code>{escape(one_line(_label(original)))}</code>"
        f'<span class="size">{original.tokens:,} → {counted(shown.tokens, "token")}</span></summary>\n'
        f'<div class="pair">{"".join(figures)}</div></details>'
    )
