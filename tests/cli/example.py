"""A made-up coding session, for the tests and for the picture in the README. Run this module to print it."""

import json
import random

NOUNS = "cart order invoice coupon refund payment shipment ledger catalog customer stock tax".split()  # noqa: SIM905
VERBS = "load price apply check merge round reserve cancel".split()  # noqa: SIM905
FIELDS = "total currency status quantity discount region".split()  # noqa: SIM905


def source_of(noun):
    chance = random.Random(noun)
    lines = [f'"""Policy for each {noun}."""', "", "from decimal import Decimal", "", "from shop import db, errors"]
    for verb in VERBS:
        lines += ["", "", f"def {verb}_{noun}({noun}, session):", f'    """{verb.title()} the {noun} and save it."""']
        for field in chance.sample(FIELDS, chance.randint(2, 6)):
            other = chance.choice(NOUNS)
            lines += [
                f"    {field} = db.find(session, '{other}', {noun}.id).{field}",
                f"    if {field} is None or {field} != {noun}.{field}:",
                f"        raise errors.Stale(f'the {field} of {other} {{{noun}.id}} has changed')",
            ]
        lines.append(f"    return session.save({noun})")
    return "\n".join(f"{number:4}\t{line}" for number, line in enumerate(lines, 1))


def _test_run(chance, nouns):
    lines = [f"tests/test_{noun}.py::test_{verb} PASSED" for noun in nouns for verb in VERBS]
    lines = [f"{line:<64}[{100 * number // len(lines):3}%]" for number, line in enumerate(lines, 1)]
    return "\n".join(["collecting ...", *lines, f"{len(lines)} passed in {chance.uniform(1, 9):.2f}s"])


def _build_log(chance):
    lines = [f"#{n // 40 + 1} {n * 0.07:.2f} Unpacking layer {chance.randrange(10**6)} ... done" for n in range(700)]
    lines[400] = "ERROR: migration 42 failed: column invoice.currency already exists"
    return "\n".join(lines)


def rounds_of_work(chance):
    for number, noun in enumerate(NOUNS * 2):
        verb, path = chance.choice(VERBS), f"shop/{noun}.py"
        yield "read_file", {"path": path}, source_of(noun)
        hits = (f"shop/{other}.py:{chance.randint(9, 140)}:    total = db.find(session, '{noun}')" for other in NOUNS)
        yield "shell", {"command": f"grep -rn {noun} shop"}, "\n".join(hits)
        edit = {"old": f"def {verb}_{noun}({noun}, session):", "new": f"def {verb}_{noun}({noun}, session, currency):"}
        yield "edit_file", {"path": path, **edit}, f"Edited {path}."
        yield "shell", {"command": "pytest -v"}, _test_run(chance, chance.sample(NOUNS, chance.randint(2, 6)))
        if number == 9:
            yield "shell", {"command": "docker build ."}, _build_log(chance)


def session(rounds=97):
    """In OpenAI's format."""
    messages = [{"role": "user", "content": "Let the shop take more than one currency, and keep the tests green."}]
    for number, (tool, arguments, output) in zip(range(rounds), rounds_of_work(random.Random(1)), strict=False):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        said = f"Next I will run {tool} to see where the currency is assumed, and what depends on that."
        messages.append({"role": "assistant", "content": said, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return [*messages, {"role": "assistant", "content": "Done: prices now carry their currency."}]


if __name__ == "__main__":
    print(json.dumps({"model": "gpt-5.5", "messages": session()}))
