"""Refs differ from store to store, so snapshots show them as REF1, REF2 and so on."""

import json
import re
from base64 import b64encode

_REF = re.compile(r"r\d{18}\b")


def with_stable_refs(value):
    """A copy of a text or of JSON data, with its refs numbered in the order of their first appearance."""
    names = {}
    text = json.dumps(value, default=_as_text)
    return json.loads(_REF.sub(lambda ref: names.setdefault(ref[0], f"REF{len(names) + 1}"), text))


def _as_text(data):
    """Bedrock's SDK takes images as bytes."""
    return f"b64decode({b64encode(data).decode()})"
