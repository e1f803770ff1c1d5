"""The ledger on both databases."""

import pytest

from mcp_context import InputError
from mcp_context.savings.totals import Totals
from mcp_context.store.ledger import Ledger
from tests.core.dialects import OPENAI, Use, output


def test_rows_and_cuts_come_back_as_they_were_written(engine, store):
    cut = engine.truncate_output(output("long", 3000), conversation="c").text
    messages = OPENAI.opening() + OPENAI.round(Use("a", cut))
    engine.fit_context(messages, conversation="c", model="gpt-5.5")
    reply = engine.fit_context(messages, conversation="c", subscription=True)
    engine.record_usage("c", reply.cursor, OPENAI.usage(5000))
    conversation = store.existing("default", "c")
    (row,) = Ledger(store.database).billed(conversation.id)
    assert (row.sizes._asdict(), row.reported.input_tokens) == (reply.ledger, 5000)
    totals = Totals(store, [("default", conversation)])
    assert (totals.cut_results, totals.real.total.tokens_after) == (1, 5000) and totals.real.total.saved_share > 0.5


def test_a_call_that_fails_leaves_no_row(engine, store):
    engine.fit_context(OPENAI.conversation(1), conversation="c", owner="alice")
    with pytest.raises(InputError, match="another `owner`"):
        engine.fit_context(OPENAI.conversation(2), conversation="c", owner="bob", usage=OPENAI.usage(900))
    (row,) = Ledger(store.database).latest("default", "c", 10)
    assert row.reported.input_tokens == 0
