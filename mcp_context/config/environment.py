"""The one reader of `MCP_CONTEXT_*` variables. Hooks import this, so it loads little."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

PREFIX = "MCP_CONTEXT_"
LISTS = ("keep_tools", "private_tools", "private_paths")

Items = str | Iterable[str]
"""A list, or its items with commas between them."""


def chosen(**given: Any) -> dict[str, Any]:
    """By the name of each setting: what is given and not None, or else its variable."""
    return merged(settings_in(os.environ), given)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later settings win. Lists add up instead, so that naming one private path never exposes another."""
    settings: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if value is not None:
                settings[name] = items([*settings.get(name, ()), *items(value)]) if name in LISTS else value
    return settings


def settings_in(variables: Mapping[str, str]) -> dict[str, str]:
    """An empty variable counts as not set."""
    ours = (name for name in variables if name.upper().startswith(PREFIX) and variables[name])
    return {name[len(PREFIX) :].lower(): variables[name] for name in ours}


def variables_for(settings: Mapping[str, Any]) -> dict[str, str]:
    """The variables that give another process these settings."""
    texts = {name: ",".join(items(value)) if name in LISTS else str(value) for name, value in merged(settings).items()}
    return {PREFIX + name.upper(): text for name, text in texts.items() if text}


def items(listed: Items) -> list[str]:
    pieces = (piece for item in ([listed] if isinstance(listed, str) else listed) for piece in str(item).split(","))
    return list(dict.fromkeys(filter(None, map(str.strip, pieces))))
