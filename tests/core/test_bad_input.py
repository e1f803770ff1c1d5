import copy
import random

import pytest

from mcp_context import Engine, InputError, NotFound
from tests.core.dialects import ANTHROPIC, DIALECTS, GEMINI, KINDS, OPENAI, Use, output
from tests.core.support import original_text, pages

AWKWARD = [
    "../../etc/passwd",
    "a\\b/c",
    "'; DROP TABLE records; --",
    '"x" NEAR(a b) OR c*',
    "%_?{0}%s",
    "nul\0",
    "\ud83d",
]


def nested(depth, key="a"):
    value = {}
    for _ in range(depth):
        value = {key: value}
    return value


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "not a JSON object"),
        (None, "not a JSON object"),
        ({}, "unknown format"),
        ({"type": "human", "data": {"content": "hi"}}, "unknown format"),
        ({"role": "pirate", "content": "arr"}, "role"),
        ({"role": "user", "content": 7}, "content"),
        ({"role": "user", "content": [{"words": "no type"}]}, "content"),
        ({"role": "assistant", "tool_calls": "ls"}, "tool_calls"),
        ({"role": "assistant", "tool_calls": [{"id": "a"}]}, "function"),
        ({"role": "user", "content": "hi", "extra": b"bytes"}, "not JSON"),
        ({"role": "user", "content": "hi", "extra": {1: 2}}, "key"),
        ({"role": "user", "content": "hi", "extra": 10**5000}, "number"),
        ({"role": "user", "content": "hi", "extra": nested(101)}, "limit of 100"),
        ({"role": "user", "content": nested(5000, "content")}, "limit of 100"),
        (ANTHROPIC.rounds(1)[1], "Mixed formats"),
        (GEMINI.user("hi"), "Mixed formats"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", [None, "c"])
def test_a_bad_message_is_refused_by_index_and_cause_and_nothing_is_lost(engine, message, cause, name):
    messages = OPENAI.conversation(8)
    first = engine.fold_history(messages, conversation=name)
    with pytest.raises(InputError, match=cause) as refused:
        engine.fold_history([*messages[:17], message, messages[17]], conversation=name)
    assert "essage 17" in str(refused.value)
    assert engine.fold_history(messages, conversation=name).messages == first.messages
    assert len(engine.conversations()) == 1


def test_the_ai_sdks_ui_messages_are_refused_with_the_way_to_convert_them(engine):
    with pytest.raises(InputError, match="convertToModelMessages"):
        engine.fold_history([{"role": "user", "parts": [{"type": "text", "text": "Hello."}]}])


def test_a_hint_that_leaves_no_room_for_a_marker_is_an_error_or_no_cut():
    with Engine(":memory:", hint="x" * 300) as engine:
        with pytest.raises(InputError, match="max_bytes"):
            engine.truncate_output(output(1), max_bytes=256)
        assert engine.fit_context(OPENAI.conversation(1), max_bytes=256).messages == OPENAI.conversation(1)


@pytest.mark.parametrize("messages", ["[]", {"messages": []}, None, 3])
def test_messages_must_be_an_array(engine, messages):
    engine.fold_history(OPENAI.opening())
    with pytest.raises(InputError, match="`messages`"):
        engine.fold_history(messages)


@pytest.mark.parametrize("known", [False, True])
def test_a_wrongly_named_format_is_refused(engine, known):
    if known:
        engine.fold_history(OPENAI.conversation(1))
    with pytest.raises(InputError, match=r"essage 2 is openai.*anthropic"):
        engine.fold_history(OPENAI.conversation(1), format="anthropic")


@pytest.mark.parametrize(
    ("tool", "options", "named"),
    [
        ("fold_history", {"keep_round": 3}, "keep_round"),
        ("fold_history", {"keep_rounds": -1}, "keep_rounds"),
        ("fold_history", {"timing": "soon"}, "timing"),
        ("fold_history", {"format": "cohere"}, "format"),
        ("fold_history", {"cache": {"ttl": 5}}, "cache.ttl"),
        ("fold_history", {"conversation": ""}, "conversation"),
        ("fold_history", {"conversation": "x" * 513}, "512"),
        ("fold_history", {"keep_tools": "read"}, "keep_tools"),
        ("prune_results", {}, "target_tokens"),
        ("fit_context", {"context_window": 0}, "context_window"),
        ("fit_context", {"context_window": 10**400}, "context_window"),
        ("fit_context", {"error": {"code": 400}}, "error.code"),
        ("truncate_output", {}, "text"),
    ],
)
def test_a_misspelt_or_impossible_argument_is_an_error(engine, tool, options, named):
    with pytest.raises(InputError, match=named):
        getattr(engine, tool)(OPENAI.opening(), **options)


@pytest.mark.parametrize("ref", ["r000000000000000000", "", "nonsense", None, *AWKWARD])
def test_an_unknown_ref_is_an_error(engine, ref):
    with pytest.raises(NotFound, match="Unknown ref"):
        engine.read_history(ref)


def test_an_unknown_conversation_is_an_error(engine):
    for call in (engine.originals, engine.delete_conversation, lambda c: engine.grep_history("x", conversation=c)):
        with pytest.raises(NotFound, match="Unknown conversation"):
            call("nobody")


@pytest.mark.parametrize("pattern", ["(", "a{2,1}", "(?<=a)b", r"(a)\1", "", "x" * 1001, "(a{900}){900}", None])
def test_an_invalid_pattern_is_an_error(engine, pattern):
    engine.fold_history(OPENAI.opening())
    with pytest.raises(InputError, match="pattern"):
        engine.grep_history(pattern)


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_names_ids_and_patterns_are_plain_text(engine, text):
    old = ANTHROPIC.round(Use(text, f"{output(1)}\n<{text}>", tool=text))
    name = text.replace("\ud83d", "😀")
    (ref,) = engine.fold_history(old + ANTHROPIC.rounds(1), keep_rounds=1, conversation=name, model=text).refs
    assert [each.name for each in engine.conversations()] == [name]
    assert ref in Engine(engine.store).grep_history(f"<{text}>", mode="literal", conversation=name)


@pytest.mark.parametrize(
    "text", [" " * 1_000_000, "\0" * 100_000, "a" * 100_000 + "!", "\n" * 100_000], ids=["spaces", "NULs", "a", "lines"]
)
def test_long_runs_are_counted_cut_folded_searched_and_read(engine, text):
    messages = OPENAI.opening() + OPENAI.round(Use("a", text))
    (ref,) = engine.fit_context(messages).refs
    assert engine.fold_history(messages + OPENAI.rounds(1), keep_rounds=1, timing="now").refs == [ref]
    assert original_text(engine, ref) == text
    assert "No matches" in engine.grep_history("^(a+)+$|( *)*x", ref=ref)
    assert text.startswith(next(pages(engine, ref=ref)))


_JUNK = [None, True, 0, -1.5, 10**400, "", "x", "\ud83d", "text", "tool", "image", "data:", [], [None], [[]], [{}], {}]


def mutated(value, rng, donor):
    """`value` with a few parts removed, or replaced by junk or by parts of `donor`."""

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    value = copy.deepcopy(value)
    for _ in range(rng.randint(1, 3)):
        holder, key = rng.choice(list(places(value)) or [([None], 0)])
        source, name = rng.choice(list(places(donor)))
        luck = rng.random()
        if luck < 0.2:
            del holder[key]
        elif luck < 0.45 and isinstance(holder, dict) and isinstance(name, str):
            holder[name] = copy.deepcopy(source[name])
        else:
            holder[key] = copy.deepcopy(source[name] if luck < 0.6 else rng.choice(_JUNK))
    return value


def varied(dialect, rng):
    messages = dialect.opening()
    for n in range(3):
        messages += dialect.round(Use(f"call_{n}", output(n, 8), rng.choice(KINDS)), text="Looking.", signature="s")
        messages[-1] = dialect.marked(messages[-1])
    return messages


def fuzz_messages(engine, seed):
    rng, name = random.Random(seed), f"fuzz{seed}"
    dialect = rng.choice(DIALECTS)
    messages = mutated(varied(dialect, rng), rng, varied(rng.choice([dialect, *DIALECTS]), rng))
    options = {"conversation": name, "model": "claude-opus-5-6"}
    try:
        whole = engine.fold_history(messages, keep_rounds=0, **options).messages
    except InputError as refused:
        assert "essage " in str(refused)
        return
    # What was accepted once must be accepted by every tool, and must read back.
    reply = engine.fold_history(
        messages, keep_rounds=1, timing="now", style=rng.choice(["results", "rounds"]), **options
    )
    restarted = Engine(engine.store)
    assert restarted.fold_history(reply.messages, keep_rounds=9, **options).messages == reply.messages
    assert restarted.fold_history(messages, keep_rounds=0, **options).tokens_after <= reply.tokens_before
    assert restarted.originals(name).text.count("\n") == len(whole)
    restarted.grep_history("report", conversation=name)
    for ref in reply.refs:
        restarted.read_history(ref)
    if engine.fit_context(messages, summarize_at_tokens=200, max_bytes=256, **options).action == "summarize":
        engine.compact_history(messages, summary="Done.", **options)


def fuzz_answers(engine, seed):
    rng, name = random.Random(seed), f"fuzz{seed}"
    dialect, messages = rng.choice(DIALECTS), OPENAI.opening() + OPENAI.talk(2)
    card = {"loaded_instances": [{"config": {"context_length": 9000}}], "context_length": 9000}
    given = {"usage": dialect.usage(900), "model_card": card, "error": {"status": 400, "body": "prompt is too long"}}
    given |= {"context_window": 9000, "max_output_tokens": 10, "cache": {"read": 1}, "finish_reason": "length"}
    reply = dialect.reply("Done.", calls=rng.random() < 0.3)
    try:
        engine.fit_context(messages, conversation=name, summarize_at_tokens=500)
        engine.compact_history(messages, conversation=name, response=mutated(reply, rng, reply))
        engine.fit_context(messages, conversation=name, **mutated(given, rng, given))
    except InputError as refused:
        assert "`" in str(refused) or "unknown argument" in str(refused)


@pytest.mark.parametrize("fuzz", [fuzz_messages, fuzz_answers])
def test_damaged_input_works_or_is_refused_with_an_input_error(engine, fuzz):
    for seed in range(250):
        fuzz(engine, seed)
