import pytest

from mcp_context import Engine
from tests.core.dialects import DIALECTS
from tests.core.support import Clock


@pytest.fixture(params=DIALECTS, ids=repr)
def dialect(request):
    return request.param


@pytest.fixture(params=[each for each in DIALECTS if each.has_claude_thinking], ids=repr)
def claude_dialect(request):
    return request.param


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def engine(clock):
    with Engine(":memory:", clock=clock) as engine:
        yield engine
