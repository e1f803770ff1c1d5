"""Two replicas on one database, one of them killed midway, must answer as a single SQLite server does."""

import itertools
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.stress import talk
from benchmarks.stress.servers import GONE, Server, ToolError
from mcp_context.replies import apply_edits
from mcp_context.store.records import REF

_CALLS = [
    ("fit_context", {"context_window": 200_000}),
    ("fold_history", {"keep_rounds": 2, "timing": "now"}),
    ("fold_history", {"keep_rounds": 3, "timing": "now", "style": "rounds"}),
    ("prune_results", {"target_tokens": 4000}),
]
_HABITS = ["resends its originals", "keeps the reply", "sends a cursor"]
_CLIENTS = 8


class Route:
    """Alternates between servers, and sends a call again when its server dies."""

    def __init__(self, servers, after_call):
        self._servers, self._after_call = itertools.cycle(servers), after_call
        self.repeated = False
        """The last call may have been carried out twice."""

    def call(self, tool, /, **arguments):
        self.repeated = False
        for attempts_left in (1, 0):
            try:
                reply = next(self._servers).call(tool, **arguments)
                break
            except GONE as error:
                if not attempts_left:
                    raise
                self.repeated = not isinstance(error, ConnectionRefusedError)
        self._after_call()
        return reply


def run(location, conversations=50, rounds=30):
    total, calls = conversations * (rounds + 4), itertools.count(1)
    with Server(location) as first, Server(location) as second:

        def after_call():
            if next(calls) == total // 2:
                first.kill()

        start = time.perf_counter()
        shared = _converse([first, second], conversations, rounds, after_call)
        seconds = time.perf_counter() - start
        assert first.process.exitcode == -9
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "history.db")) as single:
        alone = _converse([single], conversations, rounds, lambda: None)
    for ours, theirs in zip(shared, alone, strict=True):
        # A call that is carried out twice returns the same array, but reports that it had nothing to do.
        expected = [{name: other[name] for name in reply} for reply, other in zip(ours, theirs, strict=True)]
        for pair in zip(_numbered(ours), _numbered(expected), strict=True):
            assert pair[0] == pair[1], pair
    return {
        "conversations": conversations,
        "equal replies": sum(map(len, shared)),
        "calls cut off and sent again": sum("tokens_after" in r and "note" not in r for each in shared for r in each),
        "calls a second": round(total / seconds),
    }


def _converse(servers, conversations, rounds, after_call):
    with ThreadPoolExecutor(_CLIENTS) as threads:
        routes = [Route(servers[:: 1 if number % 2 else -1], after_call) for number in range(conversations)]
        return list(threads.map(_conversation, routes, range(conversations), itertools.repeat(rounds)))


def _conversation(route, number, rounds):
    name, habit = f"talk{number}", _HABITS[number % len(_HABITS)]
    tool, options = _CALLS[number % len(_CALLS)]
    options = options | {"conversation": name}
    whole, replies = talk.conversation(name, rounds, lines=60), []
    array, cursor = whole[:1], None
    for end in range(3, len(whole) + 1, 2):
        new = whole[end - 2 : end]
        array = whole[:end] if habit == "resends its originals" else array + new
        try:
            reply = route.call(
                tool, **options, **({"messages": new, "cursor": cursor} if cursor else {"messages": array})
            )
        except ToolError as error:
            assert route.repeated and str(error).startswith("stale cursor"), error
            reply, route.repeated = route.call(tool, messages=array, **options), True
        if reply.get("edits") is None:
            array = reply["messages"]
        else:
            array = list(array)
            apply_edits(array, reply["edits"])
        cursor = reply["cursor"] if habit == "sends a cursor" else None
        kept = ["tokens_after"] if route.repeated else reply.keys() - {"cursor", "edits", "messages"}
        replies.append({"messages": array} | {key: reply[key] for key in sorted(kept)})
    hits = route.call("grep_history", pattern=f"{name}/[01] 7:", conversation=name)
    cut = route.call("truncate_output", text=talk.output(name, 1000), conversation=name)
    pages = [route.call("read_history", ref=ref, conversation=name) for ref in (REF.search(hits)[0], cut["ref"])]
    return [*replies, {"text": hits}, cut, *({"text": page} for page in pages)]


def _numbered(replies):
    """As JSON, with each ref replaced by the order of its first appearance."""
    seen = {}
    return [REF.sub(lambda ref: f"#{seen.setdefault(ref[0], len(seen))}", json.dumps(reply)) for reply in replies]
