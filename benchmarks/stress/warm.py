"""Imported once by the process that the others are forked from, so that each starts in milliseconds."""

import mcp_context.cli.serve
import mcp_context.server.run
import mcp_context.server.web
import mcp_context.store.postgres
from mcp_context.conversation import tokens

tokens.count("Load the vocabulary.")

__all__ = ["mcp_context"]
