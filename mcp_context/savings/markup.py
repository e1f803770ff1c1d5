"""What our pages share. Each is one file with no script, and its policy allows neither scripts nor requests."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from mcp_context.display import visible


def document(title: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{text(title)}</title>
<style>
{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
{body}
</body>
</html>
"""


def table(head: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Each row is its class and its cells."""
    titles = "".join(f'<th scope="col">{text(title)}</th>' for title in head)
    lines = (
        f'<tr class="{kind}"><th scope="row">{text(label)}</th>{"".join(f"<td>{text(c)}</td>" for c in cells)}</tr>'
        for kind, (label, *cells) in rows
    )
    return (
        f'<div class="wide"><table>\n<thead><tr>{titles}</tr></thead>\n<tbody>{"".join(lines)}</tbody>\n</table></div>'
    )


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """Each entry is its class and its label."""
    items = (f'<li class="{kind}">{text(label)}</li>' for kind, label in entries)
    return f'<ul class="legend">{"".join(items)}</ul>'


def notes(sentences: Iterable[str]) -> str:
    return f'<ul class="notes">{"".join(f"<li>{text(each)}</li>" for each in sentences)}</ul>'


def text(plain: str) -> str:
    return escape(visible(plain))
