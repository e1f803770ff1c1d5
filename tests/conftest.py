import gc
import os

import pytest


def pytest_collection_finish():
    """The SDKs and the collected tests stay to the end, so the garbage collector need not keep going through them."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _no_access_to_the_users_own_data(tmp_path_factory):
    """The default store, and every host's settings, are found through these variables."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("MCP_CONTEXT_", "XDG_", "CLAUDE_", "CODEX_", "OPENCODE_", "GEMINI_")):
                patch.delenv(name)
        for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            patch.setenv(name, str(home))
        # The Agents SDK reads this once, in whichever test first uses it, and would upload its traces.
        patch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        yield
