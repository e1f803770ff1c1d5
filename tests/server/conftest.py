import pytest
from mcp import Client

from mcp_context.config.settings import Settings
from mcp_context.engine import Engine
from mcp_context.server.app import build_server
from tests.server.support import TOKENS, web


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def engine():
    with Engine(":memory:") as engine:
        yield engine


@pytest.fixture
async def client(engine):
    """The real client and server, joined in memory."""
    async with Client(build_server(engine, Settings())) as client:
        yield client


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """An HTTP and an SSE server on one store, each with two namespaces."""
    store = tmp_path_factory.mktemp("service") / "history.db"
    tokens = ",".join(f"{name}={token}" for name, token in TOKENS.items()) + ",red=red-token-2"
    options = ["--allowed-hosts", "context.example", "--allowed-origins", "https://app.example"]
    with (
        web("http", store, "--search-all", *options, tokens=tokens) as http,
        web("sse", store, *options, tokens=tokens) as sse,
    ):
        yield {"http": http, "sse": sse}


@pytest.fixture(params=["http", "sse"])
def service(request, services):
    return services[request.param]
