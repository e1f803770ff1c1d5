"""Reading replies as a model would: by the refs and calls that they print."""

import re

from tests.core.dialects import all_text

TOO_LONG = {"status": 400, "body": {"error": {"code": "context_length_exceeded"}}}
_READ_CALL = re.compile(r"read_history\(ref=([a-z0-9]+)((?:, \w+=\d+)*)\)")


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


def refs_in(value):
    return re.findall(r"\bref=([a-z0-9]+)", all_text(value))


def folded(dialect, messages):
    """For each result, whether it is a placeholder: one line with a ref."""
    return [bool(refs_in(text)) and "\n" not in text for text in dialect.texts(messages)]


def read_calls(text):
    """The arguments of each read_history call that a text spells out."""
    return [
        {"ref": ref} | {name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", rest)}
        for ref, rest in _READ_CALL.findall(text)
    ]


def pages(engine, **call):
    """Each page's share of the original, following the call at the end of each."""
    while True:
        text = engine.read_history(**call).text
        assert len(text.encode()) <= 10_000
        assert text.count("\n") < 256
        body, _, footer = text.partition("\n")[2].rpartition("\n")
        if not read_calls(footer):
            yield body
            return
        (call,) = read_calls(footer)
        yield body + "\n" * ("line" in call)


def original_text(engine, ref):
    return "\n".join(part.text for part in engine.original(ref) if part.kind != "media")


def original_media(engine, ref):
    return [part.data for part in engine.original(ref) if part.kind == "media"]


def size_of(engine, messages):
    return engine.fold_history(messages, keep_rounds=0, conversation="measure").tokens_before
