"""Random hosts that use every tool on their conversations, and check the promises on each reply.

For more seeds than the suite runs: `python -m tests.core.simulation FIRST LAST`.
"""

import copy
import json
import random
import re
import sys
import traceback

from mcp_context import Engine, NotFound, StaleCursor
from mcp_context.replies import apply_edits
from mcp_context.store.store import open_store
from tests.core import provider
from tests.core.dialects import BINDING_MODEL, DIALECTS, KINDS, OLDER_MODEL, Use, all_text, output, png
from tests.core.provider import is_marked, signatures, unmarked, unthinking
from tests.core.support import TOO_LONG, Clock, folded, original_media, original_text, refs_in


class Servers:
    """Engines on one store: one that keeps `running`, one `restarted` before each call, or `replicas` in turn."""

    def __init__(self, kind, seed):
        self.clock, self.store = Clock(), open_store(":memory:")
        self._kind, self._rng = kind, random.Random(seed)
        self._engines = [Engine(self.store, clock=self.clock) for _ in range(2 if kind == "replicas" else 1)]

    def next(self):
        return Engine(self.store, clock=self.clock) if self._kind == "restarted" else self._rng.choice(self._engines)


class Host:
    def __init__(self, servers, seed, label, *, named=True):
        self.servers, self.label, self.named = servers, label, named
        self.rng = rng = random.Random(f"{seed}{label}")
        self.dialect = dialect = rng.choice(DIALECTS)
        self.habit = rng.choice(["resend", "keep", "mix", "cursor"] if named else ["resend", "keep"])
        self.moves_markers = self.habit != "cursor" and rng.random() < 0.5
        self.reasons = rng.random() < 0.7
        self.claude = provider.Claude() if self.reasons and dialect.has_claude_thinking else None
        self.model = rng.choice([BINDING_MODEL, BINDING_MODEL, OLDER_MODEL, None]) if self.claude else None
        self.tools = rng.choice([["fold"], ["fit"], ["notes"], ["fold", "prune"], ["fold", "notes", "prune", "fit"]])
        self.window, self.compacts = rng.choice([2500, 6000]), rng.random() < 0.8
        self.conversation = label if named else None
        self.originals = dialect.opening(f"Fix the build of task_{label}.")
        self.array = list(self.originals)
        """What it would send if it kept each reply."""
        self.last = self.cursor = None
        """The last request, as long as the history only grew since."""
        self.snapshots, self.uses, self.removed, self.count = [], {}, set(), 0
        self.given, self.turn, self.replies, self.refs = [], [], [], set()

    def step(self):
        """One request, and what the model and the user do next."""
        self.servers.clock.now += self.rng.choice([1, 1, 1, 1, 1, 100_000])
        self._request()
        self.snapshots.append((list(self.originals), list(self.array)))
        luck = self.rng.random() if self.named else 1
        if luck < 0.12:
            self._change_history(luck)
        else:
            self.turn = self._next_turn()
            self.originals += self.turn
            self.array += self.turn

    def finish(self, others):
        engine = self.servers.next()
        stored, page = set(), 1
        while page:
            text, page = engine.originals(self.conversation, page)
            stored |= {self._identity(json.loads(line)) for line in text.splitlines()}
        assert {self._identity(message) for message in self.given} <= stored
        assert f"task_{self.label}" in engine.grep_history("task_", conversation=self.conversation)
        for other in others:
            assert other.conversation != self.conversation
            assert "No matches" in engine.grep_history(f"_{other.label}", conversation=self.conversation)
            for ref in sorted(other.refs)[:2]:
                try:
                    engine.read_history(ref, conversation=self.conversation)
                except NotFound:
                    continue
                raise AssertionError("another conversation's ref was read")

    def _identity(self, message):
        return json.dumps(unmarked(message), sort_keys=True)

    def _next_turn(self):
        rng, dialect = self.rng, self.dialect
        self.count += 1
        signature = self.claude.sign(self.array) if self.claude else f"s{self.count}" if self.reasons else None
        if rng.random() < 0.2:
            turn = [*dialect.say("Done so far.", signature), dialect.user(rng.choice(["Go on.", f"Try {self.count}."]))]
            has_rule = dialect.has_system_messages and rng.random() < 0.2
            return turn + [{"role": "system", "content": "Be brief."}] * has_rule
        uses = []
        for index in range(rng.choice([1, 1, 1, 2, 3])):
            # Equal calls with equal results recur.
            name = f"{self.label}{rng.randrange(2)}" if rng.random() < 0.2 else f"{self.label}{self.count}x{index}"
            if name not in self.uses:
                text = output(name, rng.choice([0, 10, 10, 25, 25, 90]))
                id = rng.choice([f"call_{name}", f"call_{name}", "call_0", "", None])
                self.uses[name] = Use(id, text, rng.choice(KINDS), image=png(280, 280, len(self.uses) + 1))
            uses.append(self.uses[name])
        return dialect.round(*uses, text=rng.choice([None, "Looking.", output("said", 20)[17:]]), signature=signature)

    def _change_history(self, luck):
        self.last = self.cursor = None
        aligned = self._frame(self.array) == self._frame(self.originals)
        originals, array = self.rng.choice(self.snapshots)
        rounds = [index for index, each in enumerate(self.originals) if len(self.dialect.envelopes([each])) == 1]
        if luck < 0.02 and aligned and rounds and not self.claude:
            index = self.rng.choice(rounds)
            old = self.uses[re.search(r"fact_(\w+)", all_text(self.originals[index]))[1]]
            name = f"{self.label}edit{len(self.uses)}"
            self.uses[name] = old._replace(text=output(name, 12))
            self.originals[index] = self.array[index] = self.dialect.answers([self.uses[name]])[0]
        elif luck < 0.04 and not self.claude:
            index = len(self.dialect.opening()) - 1
            self.originals[index] = self.array[index] = self.dialect.user(f"Fix task_{self.label}, {self.count}.")
        elif luck < 0.08 and aligned and self.originals[: len(originals)] == originals:
            self.originals, self.array = list(originals), self.array[: len(originals)]
        else:
            self.originals, self.array = list(originals), list(array)

    def _request(self):
        rng = self.rng
        resends = self.habit == "resend" or (self.habit == "mix" and rng.random() < 0.5)
        given = list(self.originals if resends else self.array)
        if self.moves_markers:
            users = [index for index, each in enumerate(given) if each.get("role") in ("user", "tool")]
            for index in users[-2:]:
                given[index] = self.dialect.marked(given[index])
        self.given += (message for message in self.originals if not any(message is each for each in self.given))
        tool, options = self._tool()
        reply, request = self._call(tool, given, options)
        self._check(given, reply, request, options)
        while getattr(reply, "action", None) == "summarize":
            self._accepts(reply.summary_request["messages"])
            self.last, given = request, given if resends else request
            answer = rng.choice(
                [*[{"summary": f"Step {self.count} is reached."}] * 4, {"summary": ""}, {"error": TOO_LONG}]
            )
            reply, request = self._call("compact_history", given, answer)
            self._check(given, reply, request, {})
            assert "Put a summary" not in reply.note or f"Step {self.count} is reached." in all_text(request)
        if rng.random() < 0.3 and "error" not in options:
            again, repeated = self._call(tool, given if resends else request, options)
            assert (repeated, again.refs, again.first_changed) == (request, [], None), "a second pass changed it"
        self.last = request
        self.array = [self._without_marker(message) for message in request]

    def _without_marker(self, message):
        if not self.moves_markers or not is_marked(message):
            return message
        return unmarked(message)

    def _tool(self):
        rng, kind = self.rng, self.rng.choice(self.tools)
        if kind == "prune":
            return "prune_results", {"target_tokens": rng.randrange(4000), "keep_recent": 1, "min_chars": 300}
        if kind == "fit":
            options = {"context_window": self.window, "compaction": self.compacts, "max_bytes": 3000}
            if self.last and rng.random() < 0.5:
                options["usage"] = self.dialect.usage(300 + 60 * len(self.last))
            return "fit_context", options | ({"error": TOO_LONG} if rng.random() < 0.05 else {})
        return "fold_history", {
            "keep_rounds": 0 if rng.random() < 0.04 else rng.choice([2, 3]),
            "timing": rng.choice(["auto", "now"]),
            "style": "rounds" if kind == "notes" else "results",
        }

    def _call(self, tool, given, options):
        method = getattr(self.servers.next(), tool)
        options = options | {"conversation": self.conversation if self.named else None, "model": self.model}
        before = copy.deepcopy(given)
        if self.habit == "cursor" and self.cursor:
            cursor, length = self.cursor
            reply, request = method(given[length:], cursor=cursor, **options), list(given)
            apply_edits(request, reply.edits)
            try:
                method([], cursor=cursor, **options)
                raise AssertionError("a used cursor was taken")
            except StaleCursor:
                pass
        else:
            reply = method(given, **options)
            request = reply.messages
        assert given == before, "the caller's objects were changed"
        assert self.conversation in (None, reply.conversation)
        self.conversation, self.cursor = reply.conversation, (reply.cursor, len(request))
        self.replies.append(vars(reply) | {"cursor": None})
        return reply, request

    def _accepts(self, request):
        provider.check(self.dialect, request)
        if self.claude and self.model != OLDER_MODEL:
            self.claude.check(request)

    def _frame(self, messages):
        return unmarked(unthinking(self.dialect.frame(messages)))

    def _check(self, given, reply, request, options):
        dialect = self.dialect
        self._accepts(request)
        assert "Orphan" not in reply.note
        assert "another" not in reply.note
        if {"notes", "fit"}.isdisjoint(self.tools):
            assert unthinking(dialect.frame(request)) == unthinking(dialect.frame(given))
            self._check_results(request, options)
        if self.moves_markers and is_marked(given[-1]) and "ummary" not in reply.note:
            kept = unmarked(given[-1]) == unmarked(request[-1])
            assert not kept or is_marked(request[-1]), "a cache marker was lost"
        assert not any(folded(dialect, request)[-1:]), "the newest round was folded"
        if options.get("keep_rounds") == 0:
            assert not any(folded(dialect, request))
        for ref in sorted({*refs_in(dialect.texts(request)), *reply.refs} - self.refs):
            self._check_original(ref)
        if self.last is not None:
            self._check_growth(reply, request, options)
        if self.claude:
            self._check_thinking(given, request)

    def _check_results(self, request, options):
        engine = self.servers.next()
        for whole, shown in zip(*map(self.dialect.texts, (self.originals, request)), strict=True):
            assert shown == whole or whole in original_text(engine, refs_in(shown)[0])

    def _check_original(self, ref):
        engine = self.servers.next()
        text = original_text(engine, ref)
        use = self.uses[re.search(r"fact_(\w+)", text)[1]]
        assert use.text in text
        has_image = use.kind == "image" and self.dialect.has_images
        assert original_media(engine, ref) == ([use.image] if has_image else [])
        self.refs.add(ref)

    def _check_growth(self, reply, request, options):
        last, request = unmarked(self.last), unmarked(request)
        same = len(last) if reply.first_changed is None else min(reply.first_changed, len(last))
        assert request[:same] == last[:same], "the prefix changed before `first_changed`"
        assert same == len(last) or request[same] != last[same], "nothing changed at `first_changed`"
        if options.get("keep_rounds") != 0 and "summary" not in reply.note:
            texts = self.dialect.texts(last)
            cards = {text for text, is_card in zip(texts, folded(self.dialect, last), strict=True) if is_card}
            covered = set(refs_in([each for each in request if each.get("role") == "assistant"]))
            lost = cards - set(self.dialect.texts(request))
            assert all(refs_in(card)[0] in covered for card in lost), "what was folded did not stay folded"

    def _check_thinking(self, given, request):
        shown = set(signatures(request))
        if self._frame(request) != self._frame(self.originals):
            return
        if self.model == OLDER_MODEL:
            assert signatures(request) == signatures(self.originals)
        assert not shown & self.removed, "removed thinking came back"
        for index, message in enumerate(self.originals):
            for signature in set(signatures([message])) - shown - self.removed:
                # Thinking that was removed while its message was out of sight is not judged here.
                if self.last and signature in signatures(self.last + self.turn):
                    assert not self.claude.accepts(signature, request[:index]), "valid thinking was removed"
                self.removed.add(signature)


def run(seed, kind="running", steps=40, *, named=True):
    """Two interleaved conversations. Returns their replies as text, with refs numbered in their order."""
    servers, rng = Servers(kind, seed), random.Random(seed)
    hosts = [Host(servers, seed, label, named=named) for label in ("alpha", "beta")]
    try:
        for host in [*hosts, *rng.choices(hosts, [3, 1], k=steps)]:
            host.step()
        for host in hosts:
            host.finish([other for other in hosts if other is not host])
    finally:
        servers.store.close()
    numbers = {}
    lines = (json.dumps(reply) for host in hosts for reply in host.replies)
    return [re.sub(r"r\d{12,}", lambda ref: f"r{numbers.setdefault(ref[0], len(numbers))}", line) for line in lines]


def run_on_all_servers(seed, steps=40):
    running = run(seed, "running", steps)
    for kind in ("restarted", "replicas"):
        for ours, theirs in zip(running, run(seed, kind, steps), strict=True):
            assert json.loads(ours) == json.loads(theirs), f"{kind} servers reply otherwise"
            assert ours == theirs, f"{kind} servers order keys otherwise"


if __name__ == "__main__":
    failed = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        try:
            run_on_all_servers(seed)
            run(seed, named=False)
        except Exception as error:
            failed += 1
            print(seed, repr(error)[:200], traceback.extract_tb(error.__traceback__)[-1].name, flush=True)
    print(f"{failed} failed")
    sys.exit(bool(failed))
