from tests.core.conftest import claude_dialect, clock, dialect, engine  # noqa: F401
