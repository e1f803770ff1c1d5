"""Gemini CLI: a hook archives and cuts each result. Installed settings import `main` from here."""

from mcp_context.hosts.gemini.hooks import main

__all__ = ["main"]
