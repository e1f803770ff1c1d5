import pytest

from benchmarks.stress import talk
from mcp_context import InputError, NotFound
from mcp_context.store.links import Links
from tests.store.support import exported, fold, output


def links_of(store):
    return {each.name: each.links[:3] for each in store.conversations("default")}


def test_a_ref_is_deleted_only_when_no_copy_in_reach_is_left(store):
    record = output("x" * 5000)
    parent = store.add("default", "parent", [output("before"), record])
    fork = store.add("default", "fork", [record], links=Links(parent="parent", forked_at=2))
    assert store.locate("default", record.ref) == (parent, 1)
    assert store.locate("default", record.ref, "fork") == (fork, 0)

    store.delete("default", [parent.name])
    assert links_of(store) == {"fork": (None, None, 2)}
    assert store.record("default", record.ref).body == record.body and not store.deleted_from("default", record.ref)
    with pytest.raises(NotFound, match="deleted"):
        store.locate("default", record.ref, "parent")

    store.delete("default", [fork.name])
    for name, cause in ((None, "deleted"), ("parent", "deleted"), ("fork", "deleted"), ("other", "Unknown ref")):
        with pytest.raises(NotFound, match=cause):
            store.locate("default", record.ref, name)


def test_conversations_are_found_by_their_opening(store):
    for at, name in enumerate("abcd"):
        store.add("default", name, [output("text", at)], links=Links(opening=b"other" if name == "c" else b"\0same"))
    store.add("default", "a", [output("text", 9)])
    store.add("elsewhere", "e", [output("text", 10)], links=Links(opening=b"\0same"))
    assert [each.name for each in store.with_opening("default", b"\0same", 2)] == ["a", "d"]


def test_sub_agents_and_forks_inherit_the_owner_whichever_is_stored_first(engine, store):
    messages = talk.conversation("talk", 1)
    fold(engine, messages, "main/agent-early")
    fold(engine, messages, "nested", parent="main/agent-early")
    fold(engine, messages, "main", owner="alice")
    engine.truncate_output(talk.output("late", 1000), conversation="late", parent="main")
    store.add("default", "fork", [output("text")], links=Links(parent="main", forked_at=1))
    store.add("default", "main/agent-copy", [output("text")], links=Links(parent="fork", forked_at=1))
    fold(engine, messages, "main")
    assert links_of(store) == {
        "main": ("alice", None, None),
        "main/agent-early": ("alice", "main", None),
        "main/agent-copy": ("alice", "main", None),
        "nested": ("alice", "main/agent-early", None),
        "late": ("alice", "main", None),
        "fork": ("alice", "main", 1),
    }


@pytest.mark.parametrize(
    ("name", "links", "cause"),
    [
        ("main", {"owner": "bob"}, "cannot be changed"),
        ("helper", {"owner": "bob", "parent": "main"}, "another `owner`"),
        ("main/agent-1", {"owner": "bob"}, "another `owner`"),
        ("main", {"parent": "main"}, "its own `parent`"),
    ],
)
def test_links_that_contradict_the_store_are_refused_and_nothing_is_stored(engine, store, name, links, cause):
    fold(engine, talk.conversation("talk", 1), "main", owner="alice")
    before = exported(store)
    with pytest.raises(InputError, match=cause):
        fold(engine, talk.conversation("talk", 2), name, **links)
    with pytest.raises(InputError, match=cause):
        engine.truncate_output(talk.output("long", 1000), conversation=name, **links)
    assert exported(store) == before
