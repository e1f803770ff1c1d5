import pytest

from mcp_context import Engine
from tests.core.dialects import AI_SDK, ANTHROPIC, BEDROCK, GEMINI, INTERACTIONS, OPENAI, RESPONSES


@pytest.fixture(params=[OPENAI, RESPONSES, ANTHROPIC, GEMINI, AI_SDK, BEDROCK, INTERACTIONS], ids=repr)
def dialect(request):
    return request.param


@pytest.fixture
def engine():
    """Its clock stands still, since search hits give their age."""
    with Engine(":memory:", clock=lambda: 1_800_000_000.0) as engine:
        yield engine
