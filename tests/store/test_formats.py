"""Every version must open the stores and the exports of all released formats whole."""

import json

import pytest

from mcp_context import Engine, NotFound
from mcp_context.search import index
from mcp_context.store.export import import_lines
from tests.store.formats.make import NOW
from tests.store.support import RELEASED_FORMATS, count, put_kept_store


@pytest.fixture(params=RELEASED_FORMATS, ids=lambda file: file.stem)
def kept(request):
    return request.param


@pytest.fixture
def expected(kept):
    return json.loads(kept.with_suffix(".json").read_text())


def assert_whole(store_or_path, expected):
    with Engine(store_or_path, search_all=True, clock=lambda: NOW) as engine:
        assert {each.name for each in engine.conversations()} == expected["export"].keys()
        for ref, parts in expected["originals"].items():
            assert [[part.text, part.data] for part in engine.original(ref)] == parts
        for seed in ("folds", "notes", "media", "summary", "indexed", "unindexed"):
            assert engine.grep_history(rf"\b{seed}/0 7:").count("read_history(") == 1
        for call in expected["calls"]:
            for messages in (call["messages"], call["returned"]):
                reply = engine.fold_history(messages, **call["options"])
                assert (reply.messages, reply.refs) == (call["returned"], [])
        held = [record for each in engine.conversations() for record in engine.store.records(each)]
        assert {record.ref for record in held if record.ref} == expected["originals"].keys()


def test_a_kept_store_opens_whole(kept, expected, location):
    put_kept_store(kept, location)
    assert_whole(location, expected)
    with Engine(location) as engine:
        index.update(engine.store, "default")
        assert count(engine.store, "segments") == 5
        with pytest.raises(NotFound, match="deleted by the user"):
            engine.read_history(expected["deleted"][0])
    assert_whole(location, expected)


def test_a_kept_export_imports_whole(expected, store):
    for lines in expected["export"].values():
        import_lines(store, "default", lines)
    assert_whole(store, expected)
