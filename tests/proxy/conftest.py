import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.proxy.support import APIS, Plain, Thinker, proxy_to


@pytest.fixture(autouse=True)
def _no_network_settings(monkeypatch):
    """The machine's own would lead requests away from the tests' servers."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_base_url")) or name.startswith(("ANTHROPIC_", "GOOGLE_", "CODE_ASSIST")):
            monkeypatch.delenv(name)


@pytest.fixture(params=APIS, ids=lambda api: type(api).__name__)
def api(request):
    return request.param


@pytest.fixture
def provider():
    with Thinker() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture
def upstream():
    with Plain() as upstream:
        yield upstream


@pytest.fixture
def store(tmp_path):
    return tmp_path / "history.db"


@pytest.fixture(scope="module")
def stopping():
    """A server takes a fifth of a second to stop, which the next test need not wait for."""
    with ThreadPoolExecutor() as threads:
        stops = []
        yield lambda stack: stops.append(threads.submit(stack.close))
    for each in stops:
        each.result()


@pytest.fixture
def start(store, stopping):
    """Starts a proxy. All of a test's have one store, so a second one is the first after a restart."""
    stack = ExitStack()
    yield lambda upstream, **rules: stack.enter_context(proxy_to(upstream, store, **rules))
    stopping(stack)


@pytest.fixture
def proxy(provider, start):
    return start(provider.url)


@pytest.fixture
def relay(upstream, start):
    return start(upstream.url)
