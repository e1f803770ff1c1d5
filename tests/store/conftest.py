import os
from contextlib import closing

import pytest

from benchmarks.stress.postgres import postgres, programs
from mcp_context import Engine
from mcp_context.store.store import open_store


@pytest.fixture(scope="session")
def cluster():
    if programs() is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PostgreSQL is not installed.")
    # A server that is set to acknowledge commits long before it writes them, which the store must overrule.
    with postgres(fsync="off", synchronous_commit="off", wal_writer_delay="10s") as running:
        yield running


@pytest.fixture
def url(cluster):
    cluster.run_sql("DROP SCHEMA IF EXISTS mcp_context CASCADE")
    return cluster.url


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store" / "history.db"


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    return str(request.getfixturevalue("path" if request.param == "sqlite" else "url"))


@pytest.fixture
def store(location):
    with closing(open_store(location)) as opened:
        yield opened


@pytest.fixture
def engine(store):
    return Engine(store, search_all=True)
