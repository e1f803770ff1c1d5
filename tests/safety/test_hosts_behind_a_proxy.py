"""What the engine does for a host whose model searches a whole namespace, or that cuts old results by itself."""

from mcp_context import Engine
from tests.core.dialects import GEMINI, OPENAI, Use, output
from tests.core.support import refs_in

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def test_a_known_asker_finds_its_own_first_and_unmasked():
    with Engine(":memory:", search_all=True) as engine:
        for name in ("own", "other"):
            messages = OPENAI.opening() + OPENAI.round(Use(name, f"token of {name}: {SECRET}"))
            engine.fit_context(messages, conversation=name)
        page = engine.grep_history("token of", asker="own")
        own, other = refs_in(page)

        assert page.count(SECRET) == 1 and page.index("token of own") < page.index("token of other")
        assert [SECRET in engine.read_history(ref, asker="own").text for ref in (own, other)] == [True, False]
        assert SECRET not in engine.grep_history("token of", asker="deleted")


def test_what_a_host_cuts_by_itself_is_no_saving_of_ours():
    def history(first):
        results = [first, *map(output, range(1, 20))]
        return GEMINI.opening() + [each for n, text in enumerate(results) for each in GEMINI.round(Use(f"c{n}", text))]

    with Engine(":memory:") as engine:
        options = {"conversation": "c", "model": "gemini-2.5-pro"}
        whole = engine.fit_context(history(output(0))[:-2], **options).ledger
        cut = engine.fit_context(history("[Output masked]"), **options)

    assert cut.ledger["tokens_before"] == cut.tokens_before
    assert cut.ledger["cached_before"] < whole["tokens_before"] / 10
