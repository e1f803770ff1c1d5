import copy

import pytest

from mcp_context import Engine
from tests.core import provider
from tests.core.dialects import ANTHROPIC, GEMINI, KINDS, MARKER, OPENAI, Use, all_text, output
from tests.core.support import folded, original_text, refs_in


def test_results_older_than_the_last_rounds_become_placeholders(engine, dialect):
    messages = dialect.conversation(10)
    reply = engine.fold_history(messages, timing="now")
    assert folded(dialect, reply.messages) == [True] * 3 + [False] * 7
    assert reply.refs == refs_in(reply.messages)
    assert [original_text(engine, ref) for ref in reply.refs] == [output(n) for n in range(3)]
    assert reply.first_changed == len(dialect.opening()) + 1
    assert reply.tokens_after < reply.tokens_before
    assert all("read_history" in text for text in dialect.texts(reply.messages)[:3])


@pytest.mark.parametrize("kind", KINDS)
def test_a_placeholder_keeps_the_results_type_and_all_around_it(engine, dialect, kind):
    messages = dialect.conversation(3, kind=kind)
    for holder in [*messages, *dialect.envelopes(messages)]:
        holder["x_vendor"] = {"trace": [1, None]}
    reply = engine.fold_history(messages, keep_rounds=1, timing="now")
    provider.check(dialect, reply.messages)
    assert folded(dialect, reply.messages) == [True, True, False]
    assert dialect.frame(reply.messages) == dialect.frame(messages)
    assert output(0) in original_text(engine, reply.refs[0])


def test_tokens_after_is_what_the_returned_array_counts(engine, dialect):
    reply = engine.fold_history(dialect.conversation(10), timing="now")
    with Engine(":memory:") as fresh:
        assert fresh.fold_history(reply.messages, keep_rounds=0).tokens_before == pytest.approx(
            reply.tokens_after, 0.01
        )


def test_rounds_count_across_user_turns_and_other_messages_stay(engine, dialect):
    messages = dialect.opening(output("task"))
    for n in range(4):
        messages += [*dialect.rounds(1, n), *dialect.say(output(f"said{n}")), dialect.user(output(f"asked{n}"))]
    reply = engine.fold_history(messages, keep_rounds=2, timing="now")
    assert folded(dialect, reply.messages) == [True, True, False, False]
    assert dialect.frame(reply.messages) == dialect.frame(messages)


def test_parallel_calls_are_one_round(engine, dialect):
    batch = dialect.round(*(Use(f"call_{n}", output(n)) for n in range(5)))
    reply = engine.fold_history(dialect.conversation(1) + batch, keep_rounds=1, timing="now")
    assert folded(dialect, reply.messages) == [True] + [False] * 5


def test_a_placeholder_lists_the_names_that_are_visible_nowhere_else(engine, dialect):
    old = dialect.round(Use("a", f"parse_header shared_name\n{output('old')}"))
    new = dialect.round(Use("b", f"shared_name\n{output('new')}"))
    reply = engine.fold_history(dialect.opening() + old + new, keep_rounds=1, timing="now")
    card = dialect.texts(reply.messages)[0]
    assert "parse_header" in card
    assert "shared_name" not in card


def test_a_placeholder_stays_small_however_many_names_there_are(engine):
    names = " ".join(f"symbol_{n}" for n in range(2000))
    messages = OPENAI.opening() + OPENAI.round(Use("a", names)) + OPENAI.round(Use("b", "ok"))
    reply = engine.fold_history(messages, keep_rounds=1, timing="now")
    assert reply.tokens_after < reply.tokens_before * 0.2


@pytest.mark.parametrize("text", ["", "ok", "x" * 100, " " * 400])
def test_a_short_result_does_not_grow(engine, dialect, text):
    messages = dialect.opening() + dialect.round(Use("a", text)) + dialect.rounds(1)
    assert engine.fold_history(messages, keep_rounds=1, timing="now").messages == messages


def test_keep_rounds_zero_brings_the_originals_back(engine, dialect):
    messages = dialect.conversation(4, kind="image")
    kept = engine.fold_history(messages, keep_rounds=1, timing="now", conversation="c").messages
    assert kept != messages
    assert engine.fold_history(kept, keep_rounds=0, conversation="c").messages == messages


def test_a_larger_keep_rounds_unfolds_nothing(engine, dialect):
    messages = dialect.conversation(5)
    first = engine.fold_history(messages, keep_rounds=1, timing="now")
    assert engine.fold_history(messages, keep_rounds=9).messages == first.messages


@pytest.mark.parametrize("keeps", [False, True], ids=["resends", "keeps"])
def test_a_rewind_brings_back_the_rounds_that_it_makes_recent(engine, dialect, keeps):
    messages = dialect.conversation(8)
    first = engine.fold_history(messages, keep_rounds=3, timing="now", conversation="c").messages
    rewound = engine.fold_history((first if keeps else messages)[:-6], keep_rounds=3, conversation="c").messages
    assert rewound == first[:-12] + messages[-12:-6]
    assert engine.fold_history(messages, keep_rounds=3, conversation="c").messages == first


def test_an_edited_prompt_leaves_the_placeholders_as_they_were(engine, dialect):
    first = engine.fold_history(dialect.conversation(9), timing="now", conversation="c")
    edited = engine.fold_history(dialect.opening("Another task.") + dialect.rounds(9), conversation="c")
    assert dialect.texts(edited.messages) == dialect.texts(first.messages)
    assert "Another task." in all_text(edited.messages)


def test_an_edited_result_gets_a_ref_of_its_own_and_the_first_still_reads(engine, dialect):
    (old,) = engine.fold_history(dialect.conversation(8), timing="now", conversation="c").refs
    edited = dialect.opening() + dialect.round(Use("call_0", output("edited"))) + dialect.rounds(7, start=1)
    (new,) = engine.fold_history(edited, timing="now", conversation="c").refs
    assert (original_text(engine, old), original_text(engine, new)) == (output(0), output("edited"))


def test_changing_an_array_or_a_reply_afterwards_changes_no_later_reply(engine, dialect):
    messages = dialect.conversation(9)
    given = copy.deepcopy(messages)
    first = engine.fold_history(given, timing="now").messages
    expected = copy.deepcopy(first)
    for envelope in dialect.envelopes(given) + dialect.envelopes(first):
        envelope.clear()
    assert engine.fold_history(messages).messages == expected


def test_text_that_looks_like_a_placeholder_is_an_ordinary_result(engine, dialect):
    card = dialect.texts(engine.fold_history(dialect.conversation(8), timing="now", conversation="c").messages)[0]
    imitation = f"{card[:-1]} {' '.join(output('x').split())}]"
    messages = dialect.conversation(8) + dialect.round(Use("a", imitation)) + dialect.rounds(1, start=9)
    reply = engine.fold_history(messages, keep_rounds=1, timing="now", conversation="c")
    assert original_text(engine, reply.refs[-1]) == imitation


def test_another_conversations_placeholders_are_not_folded_again(engine, dialect):
    names = " ".join(f"symbol_{n}" for n in range(600))
    messages = dialect.opening() + dialect.round(Use("a", names)) + dialect.rounds(1)
    kept = engine.fold_history(messages, keep_rounds=1, timing="now", conversation="parent").messages
    assert engine.fold_history(kept, keep_rounds=1, timing="now", conversation="fork").messages == kept


@pytest.mark.parametrize("tool", ["plan", "mcp__tasks__plan"])
def test_keep_tools_stay_whole(engine, dialect, tool):
    messages = dialect.opening() + dialect.rounds(1, tool=tool) + dialect.rounds(2, start=1)
    reply = engine.fold_history(messages, keep_rounds=1, timing="now", keep_tools=["plan"])
    assert folded(dialect, reply.messages) == [False, True, False]


def test_a_hint_takes_the_place_of_read_history():
    with Engine(":memory:", hint="run `show {ref}`") as engine:
        reply = engine.fold_history(OPENAI.conversation(8), timing="now")
        cut = engine.truncate_output(output(1, 400), max_bytes=1000)
    for text, ref in ((OPENAI.texts(reply.messages)[0], reply.refs[0]), (cut.text, cut.ref)):
        assert f"ref={ref}" in text
        assert f"run `show {ref}`" in text
        assert "read_history" not in text


def test_the_engines_keep_rounds_is_the_default():
    with Engine(":memory:", keep_rounds=2) as engine:
        assert len(engine.fold_history(OPENAI.conversation(5), timing="now").refs) == 3


def test_a_reply_without_a_fold_says_why(engine):
    assert "keep_rounds" in engine.fold_history(OPENAI.conversation(3)).note


class TestMarkers:
    def test_a_moved_marker_is_no_edit_and_stays_where_the_host_put_it(self, engine, dialect):
        messages, earlier = dialect.conversation(9), len(dialect.opening()) + 1
        first = engine.fold_history([*messages[:-1], dialect.marked(messages[-1])], timing="now")
        moved = [dialect.marked(each) if index in (0, earlier) else each for index, each in enumerate(messages)]
        reply = engine.fold_history(moved)
        assert (reply.conversation, reply.refs, reply.first_changed) == (first.conversation, [], None)
        assert dialect.frame(reply.messages) == dialect.frame(moved)
        assert dialect.texts(reply.messages) == dialect.texts(first.messages)
        assert engine.originals(reply.conversation).text.count("\n") == len(messages)

    def test_a_marker_inside_a_result_passes_to_its_placeholder(self, engine):
        messages = ANTHROPIC.conversation(2, kind="image")
        ANTHROPIC.envelopes(messages)[0]["content"][-1]["cache_control"] = MARKER
        reply = engine.fold_history(messages, keep_rounds=1, timing="now")
        assert ANTHROPIC.envelopes(reply.messages)[0]["content"][-1]["cache_control"] == MARKER

    def test_a_marker_put_inside_a_kept_truncation_passes_to_its_placeholder(self, engine):
        kept = engine.fit_context(ANTHROPIC.conversation(1, kind="parts", lines=200), max_bytes=2000).messages
        ANTHROPIC.envelopes(kept)[0]["content"][-1]["cache_control"] = MARKER
        reply = engine.fold_history(kept + ANTHROPIC.rounds(1, start=1), keep_rounds=1, timing="now")
        assert folded(ANTHROPIC, reply.messages) == [True, False]
        assert ANTHROPIC.envelopes(reply.messages)[0]["content"][-1]["cache_control"] == MARKER

    def test_a_marker_put_on_a_kept_note_stays(self, engine):
        kept = engine.fold_history(ANTHROPIC.conversation(8), timing="now", style="rounds").messages
        kept[1] = ANTHROPIC.marked(kept[1])
        assert engine.fold_history(kept, style="rounds").messages == kept

    def test_rounds_that_come_back_do_not_bring_their_old_markers(self, engine):
        kept = ANTHROPIC.opening()
        for n in range(8):
            kept = provider.unmarked(kept) + ANTHROPIC.rounds(1, start=n)
            kept[-3::2] = map(ANTHROPIC.marked, kept[-3::2])
            kept = engine.fold_history(kept, keep_rounds=1, timing="now", style="rounds").messages
        whole = engine.fold_history(kept, keep_rounds=0).messages
        assert whole == [*ANTHROPIC.conversation(8)[:-1], kept[-1]]

    def test_the_same_word_in_a_calls_arguments_is_data(self, engine, dialect):
        for value in ("first", "second"):
            messages = dialect.opening() + dialect.round(Use("a", "ok", arguments={"cache_control": value}))
            engine.fold_history(messages, conversation="c")
        assert "second" in engine.originals("c").text


class TestTiming:
    WORDY = output("task", 1500)

    def grown(self, engine, *, dialect=OPENAI, mark=lambda message: message, idle=0, clock=None, **options):
        """The reply when one small result has just left the window, deep inside a long and cached prefix."""
        messages = dialect.opening(self.WORDY) + dialect.rounds(13, lines=8)
        messages[0] = mark(messages[0])
        engine.fold_history(messages[:-2], keep_rounds=12, **options)
        if clock:
            clock.now += idle
        return engine.fold_history(messages, keep_rounds=12, **options)

    def test_a_conversation_seen_for_the_first_time_is_folded_at_once(self, engine):
        assert len(engine.fold_history(OPENAI.conversation(10)).refs) == 3

    def test_unless_the_host_says_that_it_is_cached(self, engine):
        messages = OPENAI.opening(self.WORDY) + OPENAI.rounds(13, lines=8)
        assert not engine.fold_history(messages, keep_rounds=12, cache={"warm": True}).refs

    def test_a_fold_that_does_not_pay_waits_and_says_how_to_force_it(self, engine):
        reply = self.grown(engine)
        assert (reply.refs, reply.first_changed) == ([], None)
        assert "now" in reply.note

    @pytest.mark.parametrize(
        "options", [{"timing": "now"}, {"cache": {"warm": False}}, {"cache": {"read": 1, "write": 1}}]
    )
    def test_it_does_not_wait_when_told_to_or_when_there_is_nothing_to_lose(self, engine, options):
        assert self.grown(engine, **options).refs

    @pytest.mark.parametrize(("idle", "folds"), [(59, False), (61, True)])
    def test_a_cache_is_cold_after_the_lifetime_given(self, engine, clock, idle, folds):
        assert bool(self.grown(engine, clock=clock, idle=idle, cache={"ttl_seconds": 60}).refs) == folds

    @pytest.mark.parametrize(("ttl", "idle", "folds"), [("5m", 290, False), ("5m", 310, True), ("1h", 3500, False)])
    def test_a_cache_is_cold_after_its_markers_lifetime(self, engine, clock, ttl, idle, folds):
        def mark(message):
            block = {"type": "text", "text": message["content"], "cache_control": MARKER | {"ttl": ttl}}
            return message | {"content": [block]}

        assert bool(self.grown(engine, dialect=ANTHROPIC, mark=mark, clock=clock, idle=idle).refs) == folds

    @pytest.mark.parametrize(("idle", "folds"), [(2 * 3600, False), (25 * 3600, True)])
    def test_an_unknown_cache_is_cold_only_when_that_is_certain(self, engine, clock, idle, folds):
        assert bool(self.grown(engine, dialect=GEMINI, clock=clock, idle=idle).refs) == folds

    def first_fold(self, engine, name, calls_per_round=1, **options):
        messages = OPENAI.opening()
        for n in range(200):
            messages += OPENAI.rounds(1, start=n, lines=20)
            if any([engine.fold_history(messages, conversation=name, **options).refs for _ in range(calls_per_round)]):  # noqa: C419
                return n
        raise AssertionError("never folded")

    def test_dearer_reads_fold_sooner_and_dearer_writes_later(self, engine):
        usual = self.first_fold(engine, "usual")
        assert self.first_fold(engine, "reads", cache={"read": 0.5}) < usual
        assert self.first_fold(engine, "writes", cache={"write": 3}) > usual

    def test_the_model_gives_the_prices(self, engine):
        assert self.first_fold(engine, "half price", model="gpt-4o") < self.first_fold(engine, "usual")

    def test_rent_is_counted_in_rounds_and_not_in_calls(self, engine):
        assert self.first_fold(engine, "thrice", calls_per_round=3) == self.first_fold(engine, "once")


class TestRoundsStyle:
    def fold(self, engine, messages, keep_rounds=7, **options):
        return engine.fold_history(messages, keep_rounds=keep_rounds, timing="now", style="rounds", **options)

    @pytest.mark.parametrize("text", [output("long"), "ok", ""], ids=["long", "short", "empty"])
    def test_ten_rounds_give_three_notes_and_seven_whole_rounds_in_order(self, engine, dialect, text):
        opening = dialect.opening()
        rounds = [dialect.round(Use(f"call_{n}", text, tool="ls", arguments={"n": n})) for n in range(10)]
        messages = opening + [message for round in rounds for message in round]
        reply = self.fold(engine, messages)
        provider.check(dialect, reply.messages)
        assert reply.tokens_after <= reply.tokens_before
        if not dialect.takes_notes:
            assert "does not apply to this provider" in reply.note
            assert dialect.frame(reply.messages) == dialect.frame(messages)
            return
        notes = reply.messages[len(opening) : len(opening) + 3]
        assert reply.messages == opening + notes + messages[-14:]
        for n, (note, ref) in enumerate(zip(notes, reply.refs, strict=True)):
            assert note["role"] == "assistant"
            assert all(piece in note["content"] for piece in ("1 ls", f"call_{n}", f"ref={ref}"))
            assert original_text(engine, ref) == text

    def test_a_note_counts_calls_per_tool_and_keeps_what_the_model_said(self, engine):
        uses = [Use("a", output(1)), Use("b", output(2)), Use("c", output(3), "error", tool="grep")]
        messages = ANTHROPIC.opening() + ANTHROPIC.round(*uses, text="The port is 8080.") + ANTHROPIC.rounds(1)
        note = self.fold(engine, messages, 1).messages[1]["content"]
        assert all(piece in note for piece in ("The port is 8080.", "2 bash", "1 grep", "failed"))
        assert len(refs_in(note)) == 3

    def test_gemini_gets_no_notes_in_another_format_either(self, engine):
        reply = self.fold(engine, OPENAI.conversation(8), model="google/gemini-3-pro")
        assert (folded(OPENAI, reply.messages)[0], "Gemini rejects" in reply.note) == (True, True)

    def test_a_replaced_call_can_still_be_found(self, engine):
        old = OPENAI.round(Use("a", output(1), arguments={"command": "make secret_target"}))
        assert "secret_target" not in all_text(self.fold(engine, OPENAI.opening() + old + OPENAI.rounds(1), 1).messages)
        assert "make secret_target" in engine.grep_history("secret_target")

    def test_a_round_with_a_kept_tool_has_only_its_other_results_folded_and_the_note_says_so(self, engine):
        old = OPENAI.round(Use("a", output(1), tool="plan"), Use("b", output(2)))
        reply = self.fold(engine, OPENAI.opening() + old + OPENAI.rounds(1), 1, keep_tools=["plan"])
        assert folded(OPENAI, reply.messages) == [False, True, False]
        assert "does not apply" in reply.note

    def test_the_users_words_beside_a_result_are_not_replaced(self, engine):
        messages = ANTHROPIC.conversation(2)
        messages[2]["content"].append({"type": "text", "text": "Stop using make."})
        reply = self.fold(engine, messages, 1)
        assert ANTHROPIC.frame(reply.messages) == ANTHROPIC.frame(messages)
