"""Who may call over HTTP: bearer tokens, and the Host and Origin headers that keep web pages out."""

import ipaddress
import re
import secrets
import sys
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from mcp_context import limits
from mcp_context.config.settings import Settings
from mcp_context.errors import InputError

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


def tokens(settings: Settings, address: str) -> dict[str | None, str]:
    """The namespace of each bearer token, for a server that listens on `address`. None stands for any caller.

    With no token in the settings, one is made and printed.
    """
    if settings.no_auth:
        if not ipaddress.ip_address(address).is_loopback:
            raise InputError("--no-auth is accepted on loopback only. Set MCP_CONTEXT_TOKEN to serve other machines.")
        if settings.tokens:
            raise InputError("--no-auth cannot tell namespaces apart. Leave it out, or unset MCP_CONTEXT_TOKENS.")
        return {None: settings.namespace}

    pairs = [(settings.namespace, settings.token.get_secret_value().strip())] if settings.token else []
    for entry in _items(settings.tokens.get_secret_value() if settings.tokens else ""):
        namespace, _, token = (word.strip() for word in entry.partition("="))
        if not (0 < len(namespace) <= limits.NAME_CHARS and token.strip("=")):
            raise InputError("MCP_CONTEXT_TOKENS must be namespace=token pairs with commas between them.")
        pairs.append((namespace, token))
    if not pairs:
        pairs.append((settings.namespace, secrets.token_urlsafe(32)))
        print(f"MCP_CONTEXT_TOKEN is not set, so this run's bearer token is: {pairs[0][1]}", file=sys.stderr)

    namespaces: dict[str | None, str] = {}
    for namespace, token in pairs:
        if not re.fullmatch("[!-~]+", token):
            raise InputError("A bearer token must be printable ASCII with no spaces.")
        if namespaces.setdefault(token, namespace) != namespace:
            raise InputError("Two namespaces have the same bearer token. Give each its own.")
    return namespaces


def bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Sites:
    """Refuses what a browser sends for a foreign page, even one whose name was rebound to this server's address."""

    def __init__(self, settings: Settings) -> None:
        self._hosts = _LOOPBACK | {
            hostname_in(f"//{host}") for host in [settings.host, *_items(settings.allowed_hosts)]
        }
        self._origins = {origin.lower().rstrip("/") for origin in _items(settings.allowed_origins)}

    def refusal(self, request: Request) -> Response | None:
        host = hostname_in(f"//{request.headers.get('host', '')}")
        own_address = request.scope["server"][0]
        if not host or (host not in self._hosts and host != own_address):
            return PlainTextResponse("Unknown Host. Add it to the server's --allowed-hosts.", 421)
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in self._origins and hostname_in(origin) not in _LOOPBACK:
            return PlainTextResponse("Unknown Origin. Add it to the server's --allowed-origins.", 403)
        return None


def hostname_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,\n]", text) if item.strip()]
