"""Made-up conversations, the same for the same seed."""

import json
import random

_WORDS = "open read parse build check fetch merge close index cache retry flush é 日本語 🙂".split()  # noqa: SIM905


def output(seed, lines=40):
    chance = random.Random(str(seed))
    return "".join(
        f"{seed} {line}: {'_'.join(chance.choices(_WORDS, k=2))} {' '.join(chance.choices(_WORDS, k=6))}"
        f" {chance.getrandbits(16):x}\n"
        for line in range(lines)
    )


def one_round(number, text):
    function = {"name": "bash", "arguments": json.dumps({"command": f"step {number}"})}
    call = {"id": f"call{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": text},
    ]


def with_results(texts):
    rounds = (message for number, text in enumerate(texts) for message in one_round(number, text))
    return [{"role": "user", "content": "Look around."}, *rounds]


def conversation(name, rounds, lines=40):
    return with_results(output(f"{name}/{number}", lines) for number in range(rounds))


def placeholders(given, returned):
    """By index, the results that were replaced."""
    pairs = enumerate(zip(given, returned, strict=True))
    return {index: after["content"] for index, (before, after) in pairs if before != after}
