"""What users of other context tools have reported, each reduced to an input and the right behaviour."""

import json

import pytest

from mcp_context import Engine, NotFound
from tests.core import provider
from tests.core.dialects import (
    BINDING_MODEL,
    DIALECTS,
    GEMINI,
    GEMINI_SNAKE_CASE,
    OLDER_MODEL,
    OPENAI,
    RESPONSES,
    Use,
    all_text,
    output,
    png,
)
from tests.core.support import folded, original_media, original_text, pages, read_calls, refs_in, size_of


def _compacted(engine, messages, **options):
    reply = engine.fit_context(messages, summarize_at_tokens=600, **options)
    return engine.compact_history(messages, summary="So far so good.") if reply.action == "summarize" else reply


SHRINKERS = {
    "fold": lambda engine, messages, **o: engine.fold_history(messages, keep_rounds=1, timing="now", **o),
    "notes": lambda engine, messages, **o: engine.fold_history(
        messages, keep_rounds=1, timing="now", style="rounds", **o
    ),
    "prune": lambda engine, messages, **o: engine.prune_results(
        messages, target_tokens=0, keep_recent=1, min_chars=0, **o
    ),
    "compact": _compacted,
}
fold = SHRINKERS["fold"]


@pytest.fixture(params=SHRINKERS)
def shrink(request, engine):
    return lambda messages, **options: SHRINKERS[request.param](engine, messages, **options)


def thoughtful(dialect, count=3):
    rounds = (dialect.round(Use(f"call_{n}", output(n)), signature=f"s{n}") for n in range(count))
    return dialect.opening() + [message for round in rounds for message in round]


class TestTheProviderAccepts:
    def test_ten_parallel_calls_and_their_results_stay_or_go_together(self, shrink, dialect):
        batch = dialect.round(*(Use(f"call_{n}", output(n)) for n in range(10)))
        reply = shrink(dialect.opening() + batch + dialect.rounds(1, start=10))
        provider.check(dialect, reply.messages)
        assert reply.refs

    def test_no_cut_falls_inside_a_batch_whose_first_result_crosses_the_threshold(self, engine, dialect):
        batch = dialect.round(Use("a", output(1, 300), tool="plan"), Use("b", output(2)))
        messages = dialect.opening() + dialect.talk(6) + batch
        reply = engine.fit_context(messages, context_window=7000, compaction=True, keep_tools=["plan"])
        provider.check(dialect, reply.summary_request["messages"])
        provider.check(dialect, engine.compact_history(messages, summary="So far so good.").messages)

    def test_no_thinking_is_left_behind_an_edit_that_invalidates_it(self, shrink, claude_dialect):
        claude, messages = provider.Claude(), claude_dialect.conversation(1)
        messages += claude_dialect.round(Use("b", output(2)), signature=claude.sign(messages))
        reply = shrink(messages, model=BINDING_MODEL)
        assert reply.refs
        claude.check(reply.messages)

    def test_what_was_pruned_stays_pruned_when_the_trigger_is_no_longer_met(self, engine, shrink, dialect):
        first, more = shrink(dialect.conversation(4)), dialect.rounds(1, start=4)
        assert first.refs
        assert (
            engine.prune_results(dialect.conversation(4) + more, target_tokens=10**6).messages == first.messages + more
        )

    @pytest.mark.parametrize("how", ["fold", "notes", "prune"])
    def test_a_tool_loop_keeps_its_opening_thinking(self, engine, claude_dialect, how):
        messages = thoughtful(claude_dialect, 1) + claude_dialect.rounds(3, start=1)
        reply, first_turn = SHRINKERS[how](engine, messages, model=OLDER_MODEL), len(claude_dialect.opening())
        assert reply.refs
        assert reply.messages[first_turn] == messages[first_turn]

    def test_a_reasoning_item_is_never_parted_from_its_call(self, shrink):
        reply = shrink(thoughtful(RESPONSES))
        assert reply.refs
        provider.check(RESPONSES, reply.messages)

    @pytest.mark.parametrize("dialect", [RESPONSES, GEMINI, GEMINI_SNAKE_CASE, OPENAI], ids=repr)
    @pytest.mark.parametrize("how", ["fold", "prune"])
    def test_reasoning_items_thought_signatures_and_reasoning_content_are_unchanged(self, engine, dialect, how):
        reply = SHRINKERS[how](engine, thoughtful(dialect))
        assert reply.refs
        assert dialect.frame(reply.messages) == dialect.frame(thoughtful(dialect))

    def test_a_note_carries_the_real_reasoning_content(self, engine):
        assert SHRINKERS["notes"](engine, thoughtful(OPENAI)).messages[2]["reasoning_content"] == "Thinking s0."

    def test_the_array_never_ends_on_a_note_of_ours(self, shrink, dialect):
        assert shrink(dialect.conversation(3)).messages[-1].get("role") not in ("assistant", "model")

    @pytest.mark.parametrize("max_bytes", range(1000, 1004))
    def test_an_emoji_is_never_cut_in_half(self, engine, dialect, max_bytes):
        reply = engine.fit_context(dialect.opening() + dialect.round(Use("a", "😀" * 2000)), max_bytes=max_bytes)
        assert reply.refs
        assert {each for each in all_text(reply.messages) if not each.isascii()} == {"😀"}

    def test_a_lone_surrogate_is_stored_and_what_comes_back_is_valid_unicode(self, engine, shrink, dialect):
        broken = f"{output(1)} \ud83d"
        old = dialect.round(
            Use("id\udc00", broken, arguments={"key\ud83d": "\ud83d"}), text="\ud83d", signature="\ud83d"
        )
        reply = shrink(dialect.opening("task \ud83d") + old + dialect.round(Use("b", broken)), model=OLDER_MODEL)
        provider.check(dialect, reply.messages)
        assert original_text(engine, reply.refs[0]) == broken
        assert engine.read_history(reply.refs[0]).text.encode().count("\ufffd".encode())
        assert engine.fold_history(reply.messages, conversation=reply.conversation).messages == reply.messages

    @pytest.mark.parametrize("repeats", [1, 30_000])
    def test_so_is_one_in_a_text_on_its_own(self, engine, repeats):
        assert engine.truncate_output("\ud83d" * repeats).text.startswith("\ufffd")

    @pytest.mark.parametrize("dialect", [each for each in DIALECTS if each.has_images], ids=repr)
    def test_an_image_is_kept_whole_or_taken_out_whole(self, engine, dialect):
        image = png(800, 600, noise=150_000)
        messages = dialect.opening() + dialect.round(Use("a", output(1, 900), "image", image=image))
        cut = engine.fit_context(messages, max_bytes=32_000)
        provider.check(dialect, cut.messages)
        assert (len(cut.refs), image in all_text(cut.messages)) == (1, True)
        gone = fold(engine, cut.messages + dialect.rounds(1))
        assert image[100:200] not in all_text(gone.messages)
        assert original_media(engine, gone.refs[0]) == [image]


class TestTheBillFalls:
    @pytest.mark.parametrize(("tool", "most_edits"), [("fold_history", 8), ("fit_context", 40)])
    def test_folds_come_in_batches_that_cost_less_than_they_save(self, engine, clock, dialect, tool, most_edits):
        def price(request, earlier):
            cached = provider.size(request[: next(n for n, each in enumerate(request) if [each] != earlier[n : n + 1])])
            return 0.1 * cached + 1.25 * (provider.size(request) - cached)

        last, edits, saved, messages = [], 0, 0, dialect.opening()
        for n in range(60):
            clock.now += 30
            messages += dialect.rounds(1, start=n, lines=20)
            reply = getattr(engine, tool)(messages)
            extends = reply.messages[: len(last)] == last
            assert extends == (reply.first_changed is None)
            saved += price(messages, messages[:-2]) - price(reply.messages, last)
            last, edits = reply.messages, edits + (not extends)
        assert edits <= most_edits
        assert saved > 0

    def test_a_small_gain_does_not_rewrite_a_long_warm_prefix(self, engine, dialect):
        messages = dialect.conversation(1) + dialect.talk(100) + dialect.rounds(7, start=1, lines=0)
        engine.fold_history(messages[:-2])
        assert engine.fold_history(messages).first_changed is None
        assert engine.fold_history(messages, cache={"warm": False}).first_changed == len(dialect.opening()) + 1


class TestTheModelIsNotMisled:
    def test_calls_keep_their_structure_and_their_arguments(self, engine, dialect):
        write = Use("a", output(1), tool="write", arguments={"path": "a.txt", "content": output("content", 300)})
        messages = dialect.opening() + dialect.round(write) + dialect.rounds(30)
        for reply in (engine.fold_history(messages), engine.fit_context(messages, context_window=16_000)):
            assert folded(dialect, reply.messages)[0]
            assert dialect.frame(reply.messages) == dialect.frame(messages)

    def test_an_early_threshold_leaves_the_latest_files_and_says_how_to_get_the_rest(self, engine, dialect):
        reads = [Use(f"call_{n}", output(n, 170), tool="read", arguments={"path": f"{n}.py"}) for n in range(4)]
        messages = dialect.opening() + [message for read in reads for message in dialect.round(read)]
        texts = dialect.texts(engine.fit_context(messages, summarize_at_tokens=8000).messages)
        assert texts[2:] == [read.text for read in reads[2:]]
        assert "fact_0" in engine.read_history(**read_calls(texts[0])[0]).text

    def test_a_file_read_again_after_its_fold_is_shown_whole(self, engine, dialect):
        messages = dialect.conversation(2)
        assert len(fold(engine, messages).refs) == 1
        assert dialect.texts(fold(engine, messages + dialect.rounds(1)).messages)[-1] == output(0)

    def test_a_short_listing_is_left_alone_and_a_cut_never_looks_complete(self, engine):
        assert not engine.truncate_output(output("listing", 20)).truncated
        lines = output("source", 1000).split("\n")
        (marker,) = set(engine.truncate_output("\n".join(lines)).text.split("\n")) - set(lines)
        assert read_calls(marker)


class TestRetrievalWorks:
    def test_a_ref_never_expires_and_a_deleted_one_says_not_to_retry(self, engine, clock, dialect):
        reply = fold(engine, dialect.conversation(2))
        clock.now += 10 * 365 * 86_400
        assert "fact_0" in engine.read_history(reply.refs[0]).text
        engine.delete_conversation(reply.conversation)
        with pytest.raises(NotFound, match=r"deleted.*not retry"):
            engine.read_history(reply.refs[0])

    def test_an_original_is_on_disk_before_its_ref_is_returned(self, tmp_path, dialect):
        with Engine(tmp_path / "history.db") as running:
            (ref,) = fold(running, dialect.conversation(2)).refs
            with Engine(tmp_path / "history.db") as other:
                assert original_text(other, ref) == output(0)

    def test_what_the_model_read_back_is_shown_whole_under_any_prefix(self, engine, dialect):
        read = Use("back", output(0, 150), tool="mcp__context__read_history", arguments={"ref": "r1"})
        messages = dialect.opening() + dialect.round(read)
        assert engine.fit_context(messages, max_bytes=1000).messages == messages

    def test_a_host_without_the_retrieval_tools_can_drop_the_hint(self, dialect):
        with Engine(":memory:", hint="") as engine:
            reply = fold(engine, dialect.conversation(2))
        assert refs_in(reply.messages) == reply.refs != []
        assert "read_history" not in all_text(reply.messages)

    def test_a_search_finds_its_own_project_and_no_other(self, engine, dialect):
        fold(Engine(engine.store, namespace="a"), dialect.conversation(2))
        found = [Engine(engine.store, namespace=name, search_all=True).grep_history("fact_") for name in "ab"]
        assert ["fact_0" in text for text in found] == [True, False]

    def test_pages_are_small_enough_for_any_host(self, engine):
        text = "\n".join(map(str, range(6000)))
        assert "".join(pages(engine, ref=engine.truncate_output(text).ref)) == text


class TestIdsStorageAndCounting:
    @pytest.mark.parametrize("id", ["tool_call:0", "call_1__thought__" + "Ab/+" * 350], ids=["repeated", "long"])
    def test_each_result_has_a_short_ref_of_its_own_whatever_its_id(self, engine, dialect, id):
        messages = dialect.opening() + [message for n in range(3) for message in dialect.round(Use(id, output(n)))]
        reply = fold(engine, messages)
        assert dialect.frame(reply.messages) == dialect.frame(messages)
        assert [original_text(engine, ref) for ref in reply.refs] == [output(0), output(1)]
        assert all(len(ref) <= 20 for ref in reply.refs)

    def test_the_space_used_is_visible_and_freed_only_when_asked(self, engine):
        for name in ("large", "other"):
            engine.truncate_output(output(name, 2000), conversation=name)
        assert all(each.size > 100_000 for each in engine.conversations())
        engine.delete_conversation("large")
        assert [each.name for each in engine.conversations()] == ["other"]

    def test_a_special_token_counts_as_text(self, engine, dialect):
        assert size_of(engine, dialect.round(Use("a", "<|endoftext|> " * 100))) > 500


class TestItShrinksTheRightPart:
    def test_one_long_turn_is_reduced(self, engine, dialect):
        reply = engine.fold_history(dialect.conversation(30))
        assert reply.tokens_after < reply.tokens_before / 2

    def test_a_target_below_what_is_protected_is_reported_once(self, engine, dialect):
        messages = dialect.opening(output("task", 300)) + dialect.rounds(4, lines=50)
        reply = engine.prune_results(messages, target_tokens=100)
        assert (reply.target_met, "not met" in reply.note) == (False, True)
        assert json.dumps(engine.prune_results(reply.messages, target_tokens=100).messages) == json.dumps(
            reply.messages
        )

    def test_the_only_error_in_the_middle_of_a_log_is_shown(self, engine, dialect):
        log = f"{output(1, 900)}\nld: error: undefined symbol frobnicate\n{output(2, 900)}"
        (text,) = dialect.texts(engine.fit_context(dialect.opening() + dialect.round(Use("a", log))).messages)
        assert "\nld: error: undefined symbol frobnicate\n" in text
        assert "fact_2" in engine.read_history(**read_calls(text)[1]).text
