"""Codex: a hook archives each result, and replaces it where the model called the tool directly."""

OUTPUT_TOKENS = 64_000
"""How much of a command's output Codex is set to keep for the hook, if the call asks for that much."""
