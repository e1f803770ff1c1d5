"""Imported once by the process that the others are forked from, so that each starts in milliseconds."""

import mcp_context.cli.serve
import mcp_context.history.postgres
import mcp_context.server.run
import mcp_context.server.web
from mcp_context.shrink import tokens

tokens.count("Load the vocabulary.")

__all__ = ["mcp_context"]
