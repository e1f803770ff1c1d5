"""Codex's code mode, in which the model calls one tool with a script, and the script calls the others."""

import re

from mcp_context.formats.base import Call

_USE = re.compile(r"""\btools(?:\.|\[["'`])(\w+)""")


def tools_in_script(call: Call) -> list[str] | None:
    """None for a call that is no script."""
    return _USE.findall(str(call.arguments)) if call.tool == "exec" else None
