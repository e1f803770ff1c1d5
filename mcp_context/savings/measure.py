"""One conversation, sent in several ways."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from mcp_context.cli import terminal
from mcp_context.config.policy import Policy
from mcp_context.engine import Engine
from mcp_context.errors import InputError
from mcp_context.formats import FORMATS, detect
from mcp_context.formats.base import Message
from mcp_context.hosts.arrival import Archive
from mcp_context.jsontext import with_well_formed_strings
from mcp_context.replay.meter import Meter, Prices
from mcp_context.replay.simulate import Recording
from mcp_context.replies import Reply, apply_edits
from mcp_context.savings.report import Changes, Report, Way
from mcp_context.store.store import open_store
from mcp_context.transcripts import Transcript

# A host names its model, but a saved array often does not, and signed thinking of no known model blocks most folds.
ASSUMED_CLAUDE = "claude-opus-4-6"
_HOOKS = {
    "Claude Code": "Claude Code lets its hooks cut a result on arrival, and fold only when it compacts.",
    "Codex": "Codex lets its hooks at most cut a result on arrival.",
}


class Setup(NamedTuple):
    tool: str
    keep_rounds: int
    model: str | None
    context_window: int
    prices: Prices
    format: str | None


def measure(transcript: Transcript, name: str, setup: Setup) -> Report:
    if setup.format not in (None, *FORMATS):
        raise InputError(f"--format {setup.format!r} is unknown. Use one of {', '.join(FORMATS)}.")
    format = detect(transcript.stretches[0].messages, transcript.format or setup.format).name
    recording = Recording(format, [(each.messages, each.carried) for each in transcript.stretches], setup.prices)
    if not len(recording):
        raise InputError(f"{name} holds no answer from a model, so there is no request to replay.")
    named = setup.model or transcript.model
    model = named or (ASSUMED_CLAUDE if format in ("anthropic", "ai-sdk") else None)
    options: dict[str, Any] = {"conversation": "replay", "format": format, "model": model}
    options["cache"] = setup.prices._asdict()
    changes = Changes()
    with (
        Engine(":memory:", keep_rounds=setup.keep_rounds) as engine,
        terminal.progress("Replaying", len(recording)) as advance,
    ):
        fit = partial(engine.fit_context, context_window=setup.context_window)
        host = _Host(partial(engine.fold_history if setup.tool == "fold_history" else fit, **options))

        def shrink(messages: list[Message]) -> list[Message]:
            advance(1)
            return host.shrink(messages)

        shrunk = recording.replay(shrink, changes.watch)

    whole, sliding = recording.whole(), recording.sliding(setup.keep_rounds)
    ours = Way("ours", f"mcp-context ({setup.tool})", shrunk, whole)
    notes = [
        f"The bill is in tokens of plain input, with the cache always warm: {setup.prices.read:g}× to read it and "
        f"{setup.prices.write:g}× to write it. It covers the messages, not output or tool definitions.",
        "A recall is a request whose next call used a name or a line that was out of sight. "
        f"With one reading back charged for each, mcp-context's bill is {ours.score.with_recalls:.0%}.",
        "No model ran on the shrunk requests, and one might have acted differently.",
    ]
    if model != named:
        notes.append(f"The file names no model, so {model} is assumed. Pass --model for another.")
    hooks, caveat = None, ""
    if transcript.source in _HOOKS:
        hooks = Way("hooks", "Cut on arrival only", _with_hooks(recording), whole)
        caveat = f"{_HOOKS[transcript.source]} Cutting alone lowers the bill by {max(1 - hooks.score.bill, 0):.0%}."
    return Report(
        source=f"{name}: {terminal.counted(len(recording), 'request')}, {named or f'{format} format'}",
        whole=Way("whole", "Doing nothing", whole, whole),
        sliding=Way("sliding", f"Sliding window of {terminal.counted(setup.keep_rounds, 'round')}", sliding, whole),
        hooks=hooks,
        ours=ours,
        steps=changes.steps,
        restarts=changes.restarts,
        caveat=caveat,
        notes=notes,
    )


class _Host:
    """Passes on only what is new, since comparing each whole array again would take most of a long replay."""

    def __init__(self, tool: Callable[..., Reply]) -> None:
        self._tool = tool
        self._cursor: str | None = None
        self._given: list[Message] = []
        self._sent: list[Message] = []

    def shrink(self, messages: list[Message]) -> list[Message]:
        if self._cursor and messages[: len(self._given)] == self._given:
            added = messages[len(self._given) :]
            reply = self._tool(added, cursor=self._cursor)
            self._sent += map(with_well_formed_strings, added)
            apply_edits(self._sent, reply.edits or [])
        else:
            reply = self._tool(messages)
            self._sent = list(reply.messages)
        self._cursor, self._given = reply.cursor, messages
        return self._sent


def _with_hooks(recording: Recording) -> Meter:
    with closing(open_store(":memory:")) as store:
        archive = Archive(store, "replay", Policy())
        return recording.on_arrival(
            lambda result: (
                result.call and archive.receive("replay", result.call.tool, result.call.arguments, result.text)
            )
        )
