"""A provider that refuses a request for its tokens, its bytes or its images, by its own count."""

import json
from typing import NamedTuple

from tests.core.dialects import strings_in
from tests.core.support import TOO_LONG

_PNG = "iVBORw0KGgo"
_IMAGE_TOKENS = 110


class Limits(NamedTuple):
    tokens: int
    bytes: int
    images: int
    chars_per_token: float
    hidden_tokens: int
    """Of the tools and a system prompt that the host does not show us."""
    states_numbers: bool

    @classmethod
    def drawn(cls, rng):
        tokens = rng.choice([3000, 5000, 9000])
        sizes = tokens, rng.choice([4 * tokens, 8 * tokens, 10**7]), rng.choice([3, 6, 100])
        return cls(*sizes, rng.choice([3, 4, 5]), rng.choice([0, 0, 600]), rng.random() < 0.6)

    def count(self, request):
        texts = list(strings_in(request))
        chars = sum(len(text) for text in texts if _PNG not in text)
        return self.hidden_tokens + int(chars / self.chars_per_token) + _IMAGE_TOKENS * _images_in(texts)

    def refusal(self, request):
        """What there is too much of, with the error that says so; or None."""
        if len(json.dumps(request)) > self.bytes:
            limit = f"Request payload size exceeds the limit: {self.bytes} bytes."
            return "bytes", {"status": 413, "body": limit if self.states_numbers else "Request Entity Too Large"}
        if _images_in(strings_in(request)) > self.images:
            limit = f" Max number of images allowed: {self.images}" if self.states_numbers else ""
            return "images", {"status": 400, "body": f"Too many images in request.{limit}"}
        if (count := self.count(request)) > self.tokens:
            stated = {"status": 400, "body": f"prompt is too long: {count} tokens > {self.tokens} maximum"}
            return "tokens", stated if self.states_numbers else TOO_LONG
        return None


NO_LIMITS = Limits(10**9, 10**9, 10**9, 4, 0, True)


def _images_in(texts):
    return sum(_PNG in text for text in texts)
