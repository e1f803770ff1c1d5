"""One conversation, sent in several ways."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Any, NamedTuple

from mcp_context.client.cursor import exchange
from mcp_context.config.policy import Policy
from mcp_context.display import counted
from mcp_context.engine import Engine
from mcp_context.errors import InputError
from mcp_context.formats import FORMATS, detect
from mcp_context.formats.base import Message
from mcp_context.outputs import Outputs
from mcp_context.replay.blocks import Block
from mcp_context.replay.meter import Meter, Prices
from mcp_context.replay.simulate import Recording
from mcp_context.savings.report import Changes, Report, Way
from mcp_context.store.store import open_store
from mcp_context.transcripts import Transcript

# A host names its model, but a saved array often does not, and signed thinking of no known model blocks most folds.
ASSUMED_CLAUDE = "claude-opus-4-6"
_HOOKS = {
    "Claude Code": "Claude Code lets its hooks cut a result on arrival, and fold only when it compacts.",
    "Codex": "Codex lets its hooks at most cut a result on arrival, and not in code mode.",
}
_CODE_MODE = ("exec", "wait")
"""Codex's tools that run the model's script. No hook can replace what it prints."""

Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]
"""Given the number of requests, it yields the function to tell how many more are done."""


class Setup(NamedTuple):
    tool: str
    keep_rounds: int
    model: str | None
    context_window: int
    prices: Prices
    format: str | None


def measure(transcript: Transcript, name: str, setup: Setup, progress: Progress) -> Report:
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
        progress(len(recording)) as advance,
    ):
        fit = partial(engine.fit_context, context_window=setup.context_window)
        tool = partial(engine.fold_history if setup.tool == "fold_history" else fit, **options)
        last = None

        def shrink(messages: list[Message]) -> list[Message]:
            """By cursor, since comparing each whole array again would take most of a long replay."""
            nonlocal last
            advance(1)
            last = exchange(lambda arguments: vars(tool(**arguments)), messages, last)
            return list(last.reply["messages"])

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
    hooks, caveat = None, transcript.caveat
    if transcript.results_as_text:
        caveat += " These figures assume that they are on."
    if transcript.source in _HOOKS:
        hooks = Way("hooks", "Cut on arrival only", _with_hooks(recording, transcript.source), whole)
        caveat = f"{_HOOKS[transcript.source]} Cutting alone lowers the bill by {max(1 - hooks.score.bill, 0):.0%}."
    return Report(
        source=f"{name}: {counted(len(recording), 'request')}, {named or f'{format} format'}",
        whole=Way("whole", "Doing nothing", whole, whole),
        sliding=Way("sliding", f"Sliding window of {counted(setup.keep_rounds, 'round')}", sliding, whole),
        hooks=hooks,
        ours=ours,
        steps=changes.steps,
        restarts=changes.restarts,
        caveat=caveat,
        has_results=any(block.kind == "result" for request in recording for block in request.blocks),
        notes=notes,
    )


def _with_hooks(recording: Recording, host: str) -> Meter:
    with closing(open_store(":memory:")) as store:
        archive = Outputs(store, "replay", Policy())

        def cut(result: Block) -> str | None:
            if not result.call or (host == "Codex" and result.call.tool in _CODE_MODE):
                return None
            return archive.receive("replay", result.call.tool, result.call.arguments, result.text)

        return recording.on_arrival(cut)
