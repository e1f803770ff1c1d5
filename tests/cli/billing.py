"""A provider that bills: its own tokenizer, a prefix cache that expires, and genai-prices' own arithmetic."""

import json
import re
from itertools import accumulate

import genai_prices

from tests.core.dialects import ANTHROPIC, Use, all_text, blocks
from tests.core.provider import unmarked

SYSTEM = "You are a careful engineer who reads before writing. " * 700
_PIECE = re.compile(r" ?[A-Za-z]{1,4}|\d{1,2}|\s+|[^\w\s]|\w")


def count(value):
    """About half as many again as ours, and more so for some texts than for others."""
    return 3 + len(_PIECE.findall(all_text(value)))


class Provider:
    """With `look_back`, it caches as Anthropic does: at the system prompt's end and the request's. Otherwise as OpenAI
    does: any prefix, in steps of 128 tokens."""

    def __init__(self, dialect, model, clock, seconds=300):
        self.dialect, self.model, self.dollars, self.input_tokens = dialect, model, 0, 0
        self._clock, self._seconds, self._cache, self._counts = clock, seconds, {}, {}

    def serve(self, messages, answer):
        """Returns the usage."""
        anthropic = self.dialect is ANTHROPIC
        pieces = [SYSTEM, *(json.dumps(piece) for each in unmarked(messages) for piece in blocks(each) or [each])]
        for piece in set(pieces) - self._counts.keys():
            self._counts[piece] = count(piece if piece is SYSTEM else json.loads(piece))
        sizes = list(accumulate(map(self._counts.get, pieces)))
        prefixes = list(accumulate(pieces, lambda before, piece: hash((before, piece))))
        looked_at = [0, *range(len(pieces))[-21:]] if anthropic else range(len(pieces))
        read = max((sizes[at] for at in looked_at if self._cache.get(prefixes[at], 0) > self._clock()), default=0)
        for at in (0, -1) if anthropic else looked_at:
            self._cache[prefixes[at]] = self._clock() + self._seconds
        whole, output = sizes[-1], count(answer)
        if not anthropic:
            read -= read % 128
            self._bill(input_tokens=whole, cache_read_tokens=read, output_tokens=output)
            return {
                "prompt_tokens": whole,
                "completion_tokens": output,
                "prompt_tokens_details": {"cached_tokens": read},
            }
        long = (whole - read) * (self._seconds == 3600)
        written = {"cache_write_tokens": whole - read, "cache_write_1h_tokens": long}
        self._bill(input_tokens=whole, cache_read_tokens=read, output_tokens=output, **written)
        cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": whole - read}
        return {
            "input_tokens": 0,
            "output_tokens": output,
            "cache_creation": {"ephemeral_1h_input_tokens": long},
        } | cached

    def _bill(self, **usage):
        self.input_tokens += usage["input_tokens"]
        self.dollars += float(genai_prices.calc_price(genai_prices.Usage(**usage), self.model).total_price)


def work(provider, clock, rounds, fit=None, *, idle_at=(), read_back_at=(), idle=7200, keeps=False):
    """One run over `rounds`, each a `Use`. `fit` gets the array and the last usage, and gives the array to send."""
    dialect, messages, usage = provider.dialect, provider.dialect.opening(), None
    for number, use in enumerate(rounds):
        clock.now += idle if number in idle_at else 5
        reading = Use(f"back_{number}", rounds[2].text, tool="read_history", arguments={"ref": "r1"})
        for each in [reading] * (number in read_back_at) + [use]:
            request = fit(messages, usage) if fit else messages
            answer = dialect.calls([each], "I will look at that next, and then decide.")
            usage = provider.serve(request, answer)
            messages = [*(request if keeps else messages), *answer, *dialect.answers([each])]
    return usage
