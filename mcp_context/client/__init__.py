"""Runs a host's model calls inside the context window, through an engine in this process or an MCP server."""

from mcp_context.client.api import AsyncClient, AsyncConversation, Client, Conversation
from mcp_context.client.errors import CompactionFailed, ConnectionFailed
from mcp_context.client.options import ConversationOptions
from mcp_context.formats.exchange import Retrieved

__all__ = [
    "AsyncClient",
    "AsyncConversation",
    "Client",
    "CompactionFailed",
    "ConnectionFailed",
    "Conversation",
    "ConversationOptions",
    "Retrieved",
]
