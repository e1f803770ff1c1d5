"""What stands in place of the tool rounds that leave a request."""
# ruff: noqa: E501

from inline_snapshot import snapshot

from tests.core.dialects import ANTHROPIC, OLDER_MODEL, OPENAI, Use, output
from tests.snapshots.coding_session import Step, coding_session
from tests.snapshots.refs import with_stable_refs
from tests.snapshots.test_replay import PRICES


def first_chapter(engine, steps, *, saying="[Left out", dialect=ANTHROPIC, context_window=1_000_000):
    """With the result that holds it, from the first request that has one."""
    history = dialect.opening("Work through the billing tickets.")
    for step in steps:
        if step.uses:
            history += dialect.round(*step.uses, text=step.said)
        else:
            history += [*dialect.say(step.said), dialect.user(step.prompt)]
        reply = engine.fit_context(
            history, conversation="billing", model=OLDER_MODEL, cache=PRICES, context_window=context_window
        )
        if found := [text for text in dialect.texts(reply.messages) if saying in text]:
            return with_stable_refs(found[0])
    raise AssertionError(f"No request says {saying!r}.")


def test_a_chapter(engine):
    assert first_chapter(engine, coding_session()) == snapshot("""\
[Folded read_history(ref=REF1) README.md; Billing; names: check_address check_rate load_address convert_fee check_period apply_address convert_balance apply_quantity load_currency split_total apply_credit merge_quantity split_currency split_fee merge_period check_quantity]
[Left out after this result: 6 tool rounds. read_history(ref=…) opens each.
- next_ticket billing ref=REF2
- said: First I'll reproduce it.
- bash pytest -v tests/test_invoices.py → 1 failed, 17 passed ref=REF3
- read_file invoices_fixtures.py ref=REF4
- grep _discount\\( shop ref=REF5
- read_file invoices.py ref=REF6
- said: The nightly job may show which input does it.
- bash python -m shop.nightly --only invoices ref=REF7
Full paths and commands:
- tests/invoices_fixtures.py
names: test_apply_total test_load_total test_apply_fee format_credit_for_invoices_tests invoices_tests round_credit round_address rate_currency format_fee_for_invoices_tests check_currency load_discount fee_total balance_currency credit_balance balance_discount currency_balance total_discount check_discount discount_credit fee_rate load_period apply_total round_rate merge_fee format_rate check_credit apply_rate format_currency format_total apply_period merge_currency convert_quantity format_balance format_credit load_quantity merge_discount split_period convert_total format_quantity load_credit round_total convert_period check_fee merge_total merge_address check_total InvalidOperation]\
""")


def test_a_chapter_merged_from_those_of_several_turns(engine):
    chapter = first_chapter(engine, coding_session(), saying="in later turns", context_window=8000)
    assert chapter == snapshot("""\
[Folded read_history(ref=REF1) README.md; Billing; names: check_address check_rate load_address convert_fee check_period apply_address convert_balance apply_quantity load_currency split_total apply_credit merge_quantity split_currency split_fee merge_period check_quantity]
[Left out after this result and in later turns: 21 tool rounds, all stored. Search it with grep_history, and open a hit with read_history.
Calls: 8 bash, 5 read_file, 4 edit_file, 2 next_ticket, 2 grep
Files: invoices.py shop taxes.py invoices_fixtures.py taxes_fixtures.py
The last of them:
- said: I'll read it again.
- read_file invoices.py (last of 2) ref=REF2
- said: This rounds too early.
- edit_file invoices.py → Changed line 110 of shop/invoices.py. ref=REF3
- said: This rounds too early.
- edit_file invoices.py → Changed line 200 of shop/invoices.py. ref=REF4
- bash pytest -v tests/test_invoices.py → 11 passed (last of 4) ref=REF5
- bash git status --short → M shop/invoices.py ref=REF6
- next_ticket billing ref=REF7
- said: First I'll reproduce it.
- bash pytest -v tests/test_taxes.py → 2 failed, 11 passed ref=REF8
- read_file taxes_fixtures.py ref=REF9
- grep _credit\\( shop ref=REF10
- read_file taxes.py ref=REF11
- said: The nightly job may show which input does it.
- bash python -m shop.nightly --only taxes ref=REF12
- said: This rounds too early.
- edit_file taxes.py → Changed line 26 of shop/taxes.py. ref=REF13]\
""")


def test_a_chapter_with_a_list_in_what_was_said_and_a_check_that_ran_again(engine):
    def check(id, text):
        return Use(id, text, tool="bash", arguments={"command": "cd services/billing && make lint"})

    write = {"path": "services/billing/rounding.py", "text": "pass\n" * 2000}
    steps = [
        Step([Use("first", "ok")]),
        Step([check("before", "error: no module rounding")]),
        Step([Use("write", "Created.", tool="write", arguments=write)], "Either:\n- edit taxes.py\n- add a module"),
        Step([check("after", "")]),
        *(Step([Use(f"later_{n}", output(n, 3), arguments={"command": f"echo {n}"})]) for n in range(30)),
    ]
    assert first_chapter(engine, steps, saying="make lint", dialect=OPENAI) == snapshot("""\
ok
[Left out after this result: 10 tool rounds. read_history(ref=…) opens each.
- said: Either:
  - edit taxes.py
  - add a module
- write rounding.py ref=REF1
- bash make lint → no output (last of 2) ref=REF2
- bash echo 0 ref=REF3
- bash echo 1 ref=REF4
- bash echo 2 ref=REF5
- bash echo 3 ref=REF6
- bash echo 4 ref=REF7
- bash echo 5 ref=REF8
- bash echo 6 ref=REF9
Full paths and commands:
- cd services/billing && make lint
- services/billing/rounding.py
names: fact_0 fact_1 fact_2 fact_3 fact_4 fact_5 fact_6]\
""")
