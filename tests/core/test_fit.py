import pytest

from mcp_context import Engine, InputError
from tests.core import provider
from tests.core.dialects import ANTHROPIC, OPENAI, Use, output
from tests.core.support import TOO_LONG, folded, original_text, refs_in, size_of


@pytest.fixture
def engine():
    """It folds only at the threshold, so that each change has one cause."""
    with Engine(":memory:", keep_rounds=0) as engine:
        yield engine


def unchanged(engine, messages, **options):
    reply = engine.fit_context(messages, **options)
    return (reply.action, reply.messages) == ("send", messages)


class TestOnArrival:
    def test_a_small_conversation_is_sent_as_it_is(self, engine, dialect):
        reply = engine.fit_context(dialect.conversation(3), context_window=100_000)
        assert (reply.action, reply.messages, reply.overflow) == ("send", dialect.conversation(3), False)

    @pytest.mark.parametrize("kind", ["text", "parts", "json", "error"])
    def test_a_result_over_20000_bytes_is_truncated_and_stays_so(self, engine, dialect, kind):
        messages = dialect.conversation(1, lines=500, kind=kind)
        reply = engine.fit_context(messages)
        (text,) = dialect.texts(reply.messages)
        assert 15_000 < len(text) <= 20_000
        assert dialect.frame(reply.messages) == dialect.frame(messages)
        assert output(0, 500) in original_text(engine, refs_in(text)[0])
        more = dialect.rounds(1, start=1)
        assert engine.fit_context(messages + more).messages == reply.messages + more

    def test_a_file_that_the_model_asked_for_is_spared_while_there_is_room(self, engine, dialect):
        read = Use("a", output(1, 800), tool="read", arguments={"path": "app.py"})
        messages = dialect.opening() + dialect.round(read)
        assert engine.fit_context(messages, context_window=100_000, conversation="roomy").messages == messages
        tight = engine.fit_context(messages, context_window=8000, conversation="tight")
        assert (tight.action, len(tight.refs)) == ("send", 1)
        assert tight.tokens_after < 4000

    def test_keep_tools_are_not_truncated(self, engine):
        messages = OPENAI.conversation(1, lines=500, tool="plan")
        assert engine.fit_context(messages, keep_tools=["plan"]).messages == messages

    def test_forty_large_calls_at_once_stay_in_the_window(self, engine, dialect):
        batch = dialect.round(*(Use(f"call_{n}", output(n, 200)) for n in range(40)))
        reply = engine.fit_context(dialect.opening() + batch, context_window=32_000)
        provider.check(dialect, reply.messages)
        assert (reply.action, len(reply.refs)) == ("send", 40)
        assert reply.tokens_after < 16_000
        assert not any(folded(dialect, reply.messages))

    def test_forty_large_calls_one_after_another_stay_in_the_window(self, dialect):
        messages = dialect.opening()
        with Engine(":memory:") as engine:
            for n in range(40):
                reply = engine.fit_context(messages + dialect.rounds(1, n, lines=200), context_window=32_000)
                assert (reply.action, reply.tokens_after < 16_000) == ("send", True)
                messages = reply.messages

    def test_old_results_are_folded_when_it_pays(self, dialect):
        with Engine(":memory:") as engine:
            reply = engine.fit_context(dialect.conversation(30), context_window=10**6, keep_messages=True)
        shown = folded(dialect, reply.messages)
        assert (shown[0], shown[-1]) == (True, False)


class TestThreshold:
    @pytest.mark.parametrize(
        ("rounds", "options"),
        [
            (10, lambda size: {"summarize_at_tokens": size}),
            (10, lambda size: {"context_window": 2 * size}),
            (40, lambda size: {"context_window": size + 16_384}),
            (10, lambda size: {"context_window": size + 8000, "max_output_tokens": 8000}),
        ],
        ids=["given", "half the window", "the window less 16384", "room for the answer"],
    )
    def test_pruning_starts_exactly_there(self, engine, rounds, options):
        messages = OPENAI.conversation(rounds)
        size = size_of(engine, messages)
        assert not engine.fit_context(messages, conversation="under", **options(size + 1)).refs
        assert engine.fit_context(messages, conversation="at", **options(size)).refs

    def test_it_prunes_to_well_below_so_that_the_next_request_is_left_alone(self, engine, dialect):
        first = engine.fit_context(dialect.conversation(12), context_window=10_000, cache={"warm": True})
        assert (first.action, first.tokens_after < 4000) == ("send", True)
        following = engine.fit_context(dialect.conversation(13), context_window=10_000)
        assert (following.refs, following.first_changed) == ([], None)

    def test_without_compaction_talk_stays_while_the_request_fits_and_then_the_oldest_goes(self, engine, dialect):
        assert unchanged(engine, dialect.opening() + dialect.talk(12), context_window=8000)
        messages = dialect.opening() + dialect.talk(20)
        reply = engine.fit_context(messages, context_window=8000)
        provider.check(dialect, reply.messages)
        assert (reply.action, reply.tokens_after < 4000, reply.messages[-2:]) == ("send", True, messages[-2:])
        assert "no summary" in reply.note

    def test_a_host_that_needs_every_message_gets_a_stop_then(self, engine, dialect):
        messages = dialect.opening() + dialect.talk(20)
        reply = engine.fit_context(messages, context_window=8000, keep_messages=True)
        assert (reply.action, reply.reason, reply.messages) == ("stop", "context_overflow", messages)
        assert "`keep_messages`" in reply.note

    @pytest.mark.parametrize("options", [{"context_window": 8000, "compaction": True}, {"summarize_at_tokens": 4000}])
    def test_with_compaction_it_asks_for_a_summary_only_when_pruning_is_not_enough(self, engine, options):
        assert engine.fit_context(OPENAI.conversation(12), **options).action == "send"
        assert engine.fit_context(OPENAI.opening("Talk.") + OPENAI.talk(12), **options).action == "summarize"

    def test_a_task_that_alone_overflows_is_cut_without_asking_for_summaries(self, engine, dialect):
        reply = engine.fit_context(dialect.opening(output("task", 400)), context_window=2000, compaction=True)
        assert (reply.action, reply.tokens_after < 1000) == ("send", True)

    def test_an_answer_that_leaves_no_room_is_an_error(self, engine):
        with pytest.raises(InputError, match="max_output_tokens"):
            engine.fit_context(OPENAI.opening(), context_window=1000, max_output_tokens=1000)


class TestWindow:
    @pytest.mark.parametrize(
        "card",
        [
            *({name: 4096} for name in ("max_model_len", "context_length", "context_window", "max_context_length")),
            {"max_input_tokens": 4096, "max_tokens": 64_000},
            {"inputTokenLimit": 4096, "outputTokenLimit": 65_536},
            {"input_token_limit": 4096},
            {"context_length": "4096"},
            {"default_generation_settings": {"n_ctx": 4096}, "meta": {"n_ctx_train": 131_072}},
            {"model_info": {"llama.context_length": 4096}},
            {"context_length": 4096, "model_info": {"llama.context_length": 131_072}},
            {"max_context_length": 131_072, "loaded_instances": [{"config": {"context_length": 4096}}]},
        ],
        ids=str,
    )
    def test_it_is_read_from_a_model_card(self, engine, card):
        reply = engine.fit_context(OPENAI.opening() + OPENAI.talk(12), model_card=card, keep_messages=True)
        assert "only 4096 fit" in reply.note

    def test_a_card_without_one_is_mentioned(self, engine):
        reply = engine.fit_context(OPENAI.conversation(12), model_card={"meta": {"n_ctx_train": 2048}})
        assert (reply.action, reply.refs) == ("send", [])
        assert "model_card" in reply.note

    def test_the_argument_comes_before_the_card_and_the_card_before_the_model(self, engine):
        messages, card = OPENAI.opening() + OPENAI.talk(20), {"context_length": 100_000}
        assert not unchanged(engine, messages, model="gpt-4", conversation="model")
        assert unchanged(engine, messages, model="gpt-4", model_card=card, conversation="card")
        assert not unchanged(engine, messages, model_card=card, context_window=8000, conversation="argument")


class TestUsage:
    def test_it_adds_the_system_prompt_and_tools_to_our_count(self, engine, dialect):
        first = engine.fit_context(dialect.conversation(20), context_window=40_000)
        assert not first.refs
        assert engine.fit_context(dialect.conversation(21), context_window=40_000, usage=dialect.usage(23_500)).refs

    def test_cached_tokens_are_not_counted_twice(self, engine, dialect):
        engine.fit_context(dialect.conversation(20), context_window=40_000)
        assert not engine.fit_context(dialect.conversation(21), context_window=40_000, usage=dialect.usage(22_000)).refs

    @pytest.mark.parametrize(
        "usage",
        [
            {"inputTokens": 500, "cacheReadInputTokens": 20_000, "cacheWriteInputTokens": 3000},
            {"inputTokens": 500, "cachedInputTokens": 23_000},
            {"prompt_eval_count": 23_500},
            {"input_tokens": 23_500, "cache_read_input_tokens": None},
        ],
        ids=["bedrock", "ai-sdk 5", "ollama", "nulls"],
    )
    def test_other_shapes(self, engine, usage):
        engine.fit_context(OPENAI.conversation(20), context_window=40_000)
        assert engine.fit_context(OPENAI.conversation(21), context_window=40_000, usage=usage).refs

    def test_it_is_never_summed_over_requests(self, engine):
        for rounds in range(1, 20):
            reply = engine.fit_context(
                OPENAI.conversation(rounds), context_window=40_000, usage=OPENAI.usage(500 * rounds)
            )
            assert not reply.refs

    def test_a_total_that_no_one_request_could_have_is_ignored(self, engine):
        reply = engine.fit_context(OPENAI.conversation(10), context_window=40_000, usage=OPENAI.usage(150_000))
        assert (reply.action, reply.refs, "`usage`" in reply.note) == ("send", [], True)

    def test_the_correction_holds_when_later_calls_bring_none(self, engine):
        engine.fit_context(OPENAI.conversation(20), context_window=40_000)
        assert not engine.fit_context(OPENAI.conversation(21), context_window=40_000, usage=OPENAI.usage(22_000)).refs
        assert engine.fit_context(OPENAI.conversation(24), context_window=40_000).refs

    def test_a_report_from_before_a_pruning_does_not_prune_again(self, engine):
        options = {"context_window": 40_000, "usage": OPENAI.usage(23_500)}
        engine.fit_context(OPENAI.conversation(30), context_window=40_000)
        first = engine.fit_context(OPENAI.conversation(31), **options)
        assert first.refs
        assert engine.fit_context(OPENAI.conversation(31), **options).messages == first.messages

    def test_an_unknown_shape_is_mentioned(self, engine):
        assert "`usage`" in engine.fit_context(OPENAI.conversation(1), usage={"credits": 3}).note


OVERFLOWS = {
    "openai code": {"error": {"message": "Too much.", "code": "context_length_exceeded"}},
    "openai chat": "This model's maximum context length is 4096 tokens. Your messages resulted in 6100 tokens.",
    "openai responses": "Your input exceeds the context window of this model.",
    "openai newer": "Your input exceeds the model's context window.",
    "openai newest": {"error": {"message": 'The "input" exceeds this model\'s context window.'}},
    "openai limit": "Input tokens exceed the configured limit of 4096 tokens. Your messages resulted in 6100 tokens.",
    "anthropic": {
        "error": {"type": "invalid_request_error", "message": "prompt is too long: 6100 tokens > 4096 maximum"}
    },
    "anthropic with answer": "input length and `max_tokens` exceed context limit: 3900 + 1000 > 4096",
    "gemini": "The input token count (6100) exceeds the maximum number of tokens allowed (4096).",
    "bedrock": "ValidationException: Input is too long for requested model.",
    "vllm": "The decoder prompt (length 6100) is longer than the maximum model length of 4096.",
    "vllm input": "Input length (6100) exceeds model's maximum context length (4096).",
    "vllm at least": "This model's maximum context length is 4096 tokens. However, you requested 0 output tokens and "
    "your prompt contains at least 4097 input tokens.",
    "llama.cpp": {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 6100, "n_ctx": 4096}},
    "llama.cpp older": "the request exceeds the available context size, try increasing it",
    "ollama": "the prompt is longer than the context length currently available to the model",
    "ollama input": "the input exceeds the model's maximum context length",
    "ollama older": "prompt too long; exceeded max context length by 2004 tokens",
    "openrouter": "This endpoint's maximum context length is 4096 tokens. However, you requested about 6100 tokens.",
    "groq": "Please reduce the length of the messages or completion.",
    "mistral": "Prompt contains 6100 tokens, too large for model with 4096 maximum context length",
    "xai": "This model's maximum prompt length is 4096 but the request contains 6100 tokens.",
    "deepseek": "This model's maximum context length is 4096 tokens. However, you requested 7100 tokens (6100 in the "
    "messages, 1000 in the completion).",
}
LOOK_ALIKES = {
    "any 429": (429, "prompt is too long"),
    "tokens per minute": (400, "This exceeds 40000 input tokens per minute. Reduce the length of the messages."),
    "rate limit": (400, "Rate limit reached. Please reduce the length of the messages."),
    "quota": (403, "Input tokens exceed the configured limit of your quota."),
    "bedrock": (400, "ThrottlingException: Too many tokens, please wait before trying again."),
    "groq": (413, "Request too large on tokens per minute (TPM): Limit 6000, Used 4000, Requested 3000"),
    "thinking": (400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation"),
    "no body": (500, None),
}


class TestRecovery:
    @pytest.mark.parametrize("name", OVERFLOWS)
    def test_each_providers_overflow_is_mended_with_no_window_known(self, engine, name):
        messages = OPENAI.conversation(12)
        assert not engine.fit_context(messages).refs
        reply = engine.fit_context(messages, error={"status": 400, "body": OVERFLOWS[name]})
        assert (reply.action, reply.overflow) == ("send", True)
        assert reply.tokens_after < 4096

    @pytest.mark.parametrize("name", [name for name, body in OVERFLOWS.items() if "4096" in str(body)])
    def test_a_window_named_in_the_error_is_remembered(self, engine, name):
        engine.fit_context(OPENAI.conversation(12), error={"status": 400, "body": OVERFLOWS[name]})
        assert engine.fit_context(OPENAI.conversation(12) + OPENAI.talk(14)).tokens_after < 4096

    @pytest.mark.parametrize("change", [{"context_window": 100_000}, {"model": "larger"}])
    def test_until_the_host_changes_its_window_or_its_model(self, engine, change):
        engine.fit_context(OPENAI.conversation(12), error={"status": 400, "body": OVERFLOWS["anthropic"]})
        assert engine.fit_context(OPENAI.conversation(12) + OPENAI.talk(14), **change).tokens_after > 4096

    @pytest.mark.parametrize("name", LOOK_ALIKES)
    def test_a_look_alike_changes_nothing(self, engine, name):
        status, body = LOOK_ALIKES[name]
        reply = engine.fit_context(OPENAI.conversation(12), error={"status": status, "body": body})
        assert (reply.messages, reply.overflow) == (OPENAI.conversation(12), False)
        assert "no context overflow" in reply.note

    @pytest.mark.parametrize("keeps", [False, True], ids=["resends", "keeps"])
    def test_each_recovery_sends_less_and_a_stop_takes_them_all_back(self, engine, dialect, keeps):
        originals = dialect.conversation(12)
        replies = [engine.fit_context(originals, error=TOO_LONG)]
        while replies[-1].action == "send":
            provider.check(dialect, replies[-1].messages)
            replies.append(engine.fit_context(replies[-1].messages if keeps else originals, error=TOO_LONG))
        *sizes, _ = (reply.tokens_after for reply in replies)
        assert sizes == sorted(set(sizes), reverse=True)
        assert (len(sizes) <= 8, sizes[-1] < 200) == (True, True)
        assert (replies[-1].reason, replies[-1].messages) == ("context_overflow", originals)
        assert unchanged(engine, originals + dialect.rounds(1, start=12), conversation=replies[-1].conversation)

    def test_what_pruning_cannot_mend_is_left_out_or_summarised(self, engine, dialect):
        messages = dialect.opening() + dialect.talk(12)
        off = engine.fit_context(messages, error=TOO_LONG, conversation="off")
        assert (off.action, off.overflow, off.tokens_after < 0.6 * off.tokens_before) == ("send", True, True)
        on = engine.fit_context(messages, error=TOO_LONG, conversation="on", compaction=True)
        assert on.action == "summarize"
        assert provider.size(on.summary_request["messages"]) < provider.size(messages)

    @pytest.mark.parametrize("reason", ["length", "max_tokens", "MAX_TOKENS", "max_output_tokens"])
    @pytest.mark.parametrize(("written", "overflow"), [(100, False), (4000, True)])
    def test_a_cut_off_answer_counts_only_with_usage_at_the_threshold(self, engine, reason, written, overflow):
        messages = OPENAI.conversation(12)
        size = engine.fit_context(messages, context_window=20_000).tokens_after
        reply = engine.fit_context(
            messages, context_window=20_000, finish_reason=reason, usage=OPENAI.usage(size, written)
        )
        assert (reply.action, reply.overflow, bool(reply.refs)) == ("send", overflow, overflow)

    def test_claudes_own_stop_reason_needs_no_usage(self, engine):
        reply = engine.fit_context(ANTHROPIC.conversation(12), finish_reason="model_context_window_exceeded")
        assert (reply.action, reply.overflow, bool(reply.refs)) == ("send", True, True)
