"""The conversations that the benchmarks run on: a folder of transcripts, and long ones made from their results."""

import itertools
import json
import random
import sys
from functools import cached_property

from benchmarks.stress.talk import one_round
from mcp_context import InputError, formats
from mcp_context.replay.simulate import Recording
from mcp_context.transcripts import open_rows, transcripts


class Transcript:
    def __init__(self, name, messages):
        self.name, self.messages, self.format = name, messages, formats.detect(messages)
        # Without a model, signed thinking rules out folds inside tool loops. This one's cache has the meter's prices.
        self.options = {"model": "claude-opus-4-6"} if self.format.name in ("anthropic", "ai-sdk") else {}

    @cached_property
    def recording(self):
        return Recording(self.format.name, [(self.messages, 0)])

    def requests(self):
        return (request.messages for request in self.recording)


def load(folder):
    found = [Transcript(f"{number}", messages) for number, messages in enumerate(arrays_in(folder))]
    if not found:
        sys.exit(f"{folder} holds no transcripts.")
    return found


def arrays_in(folder):
    for path in sorted(folder.rglob("*.json*")):
        try:
            with open_rows(path) as rows:
                yield from (transcript.stretches[-1].messages for transcript in transcripts(rows))
        except InputError as error:
            print(f"Skipped {error}", file=sys.stderr)


def results_of(corpus):
    """The text of every result, shuffled."""
    texts = [
        part.text
        for each in corpus
        for message in each.messages
        for slot in each.format.read(message).slots
        for part in each.format.parts(slot.content)
    ]
    random.Random(0).shuffle(texts)
    return texts


def endless_rounds(texts, start=0):
    return (one_round(number, f"step {number}\n{texts[number % len(texts)]}") for number in itertools.count(start))


def long_conversation(texts, rounds):
    made = itertools.chain.from_iterable(itertools.islice(endless_rounds(texts), rounds))
    return [{"role": "user", "content": "Look around."}, *made]


def size_of(messages):
    return len(json.dumps(messages, ensure_ascii=False).encode())
