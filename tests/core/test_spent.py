"""Which results `fit_context` folds below its threshold. With a cold cache, each goes as soon as it is spent."""

import json

import pytest

from mcp_context import Engine

DONE = ("bash", {"command": "true"}, "ok")


def code(lines, tag="cart"):
    return "".join(f"    total_{tag}_{n} = price_of(items[{n}]) * rate_of(region)\n" for n in range(lines))


def read(path, text):
    return "read_file", {"path": path}, text


def edit(path, old):
    return "edit", {"path": path, "old": old, "new": "pass"}, "ok"


def array(rounds):
    messages = [{"role": "user", "content": "Fix the cart as TICKET.md says."}]
    for number, (tool, arguments, output) in enumerate(rounds):
        call = {"type": "function_call", "call_id": f"c{number}", "name": tool, "arguments": json.dumps(arguments)}
        messages += [call, {"type": "function_call_output", "call_id": f"c{number}", "output": output}]
    return messages


def age_when_folded(rounds, which=0, then=DONE, keep_rounds=7, **options):
    """How many rounds follow round `which` when its result is first folded."""
    with Engine(":memory:", keep_rounds=keep_rounds) as engine:
        for count in range(1, 100):
            messages = array((rounds + [then] * count)[:count])
            reply = engine.fit_context(messages, conversation="c", cache={"warm": False}, keep_messages=True, **options)
            if count > which and reply.messages[2 * which + 2] != messages[2 * which + 2]:
                return count - which - 1
    return None


@pytest.mark.parametrize(
    ("first", "age"),
    [
        (("bash", {"command": "pytest"}, code(40)), 2),
        (("Grep", {"pattern": "total"}, code(40)), 2),
        (read("NOTES.md", code(40)), 3),
        (read("docs/TICKET.md", code(40)), 40),
        (read("cart.py", code(300)), 3),
        (("lookup_order", {"id": 7}, code(40)), 7),
        (("mcp__history__read_history", {"ref": "r1"}, code(40)), 20),
        (read("cart.py", code(5)), 20),
    ],
)
def test_a_result_stays_for_as_long_as_its_kind_is_of_use(first, age):
    assert age_when_folded([first]) == age


@pytest.mark.parametrize("command", ["sed -n 1,20p cart.py", "cd shop && cat cart.py", "grep -n -A20 total cart.py"])
def test_code_that_a_shell_prints_stays_like_a_file_that_was_read(command):
    through_a_shell = age_when_folded([("bash", {"command": command}, code(20))])
    assert through_a_shell == age_when_folded([read("cart.py", code(20))]) > 7


def test_a_file_stays_longer_while_it_is_edited_and_goes_sooner_once_it_is_left():
    text = code(30)
    change = edit("src/cart.py", text.splitlines()[3])
    untouched = age_when_folded([read("src/cart.py", text)])
    assert age_when_folded([read("src/cart.py", text), change]) < untouched
    assert age_when_folded([read("src/cart.py", text)], then=change) == 20 > untouched


def test_a_read_goes_once_a_later_one_repeats_it_but_not_for_another_part_of_the_file():
    first = read("cart.py", code(10))
    assert age_when_folded([first, read("cart.py", code(12))]) == 2
    assert age_when_folded([first, read("cart.py", code(12, "other"))]) > 7


def test_a_file_that_the_model_keeps_reading_back_is_left_in_sight():
    again = read("cart.py", code(300))
    assert age_when_folded([again, DONE, again], which=2) == 3
    assert age_when_folded([again, DONE, again, DONE, again], which=4) == 20


def test_the_ages_scale_with_keep_rounds_and_zero_folds_nothing():
    output = [("bash", {"command": "pytest"}, code(40))]
    assert age_when_folded(output, keep_rounds=14) == 4
    assert age_when_folded(output, keep_rounds=0) is None


@pytest.mark.parametrize(("model", "age"), [("gpt-5.5", 2), ("gpt-6.2-sol", 7)])
def test_recent_rounds_stay_where_an_edit_would_cost_the_later_reasoning(model, age):
    assert age_when_folded([("bash", {"command": "pytest"}, code(40))], model=model) == age
