"""One self-contained page. It has no script, and its policy allows neither scripts nor requests."""

from html import escape
from importlib.resources import files

from mcp_context.display import counted, one_line, visible
from mcp_context.savings.chart import chart
from mcp_context.savings.report import HEAD, Change, Report, Way
from mcp_context.store.records import call_label


def page(report: Report) -> str:
    legend = [(way.key, way.label) for way in report.ways] + [("fold", "Fold"), ("cut", "Cut on arrival")]
    if report.restarts:
        legend.append(("restart", "The host's own compaction or rewind"))
    steps = [
        f'<h3 id="request-{step.request}">{step.summary}</h3>\n'
        + "\n".join(_change(change, opened=number == index == 0) for index, change in enumerate(step.changes))
        for number, step in enumerate(report.steps)
    ]
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>mcp-context replay: {_text(report.source)}</title>
<style>
{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<p class="source">{_text(report.source)}</p>
<h1>{_text(report.headline)}</h1>
{f"<p>{_text(report.caveat)}</p>" if report.caveat else ""}
<div class="wide"><table>
<thead><tr>{"".join(f'<th scope="col">{title}</th>' for title in HEAD)}</tr></thead>
<tbody>{"".join(map(_row, report.ways))}</tbody>
</table></div>
<h2>Tokens per request</h2>
<ul class="legend">{"".join(f'<li class="{key}">{_text(label)}</li>' for key, label in legend)}</ul>
<div class="wide">{chart(report)}</div>
<ul class="notes">{"".join(f"<li>{_text(note)}</li>" for note in report.notes)}</ul>
<h2>What the model saw</h2>
{"".join(steps) or "<p>Every result, whole.</p>"}
</body>
</html>
"""


def _row(way: Way) -> str:
    label, *figures = map(_text, way.row())
    return f'<tr class="{way.key}"><th scope="row">{label}</th>{"".join(f"<td>{cell}</td>" for cell in figures)}</tr>'


def _change(change: Change, *, opened: bool) -> str:
    original, shown, _ = change
    call = f"{original.call.tool[:80]}({call_label(original.call.text)})" if original.call else "result"
    sides = (("Original", original), ("What the model saw", shown))
    # A parser drops the first line feed after <pre>.
    figures = (f"<figure><figcaption>{title}</figcaption><pre>\n{_text(b.text)}</pre></figure>" for title, b in sides)
    return (
        f"<details{' open' * opened}><summary><code>{escape(one_line(call))}</code>"
        f'<span class="size">{original.tokens:,} → {counted(shown.tokens, "token")}</span></summary>\n'
        f'<div class="pair">{"".join(figures)}</div></details>'
    )


def _text(text: str) -> str:
    return escape(visible(text))
