"""Each rule for shrinking as a function of one request, which returns the time that it took and the messages to send.

Converting to and from a peer's own message types is left out of its time.
"""

import hashlib
import os
import shutil
from importlib.resources import files

from benchmarks.table import clocked
from mcp_context.formats.base import put
from mcp_context.formats.parts import text_of

WINDOW = 1_000_000
_VOCABULARY_URL = b"https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"


def keep_offline(folder):
    """The peers get a throwaway home and our copy of the vocabulary."""
    shutil.copy(files("mcp_context") / "data/o200k_base.tiktoken", folder / hashlib.sha1(_VOCABULARY_URL).hexdigest())
    os.environ.update(HOME=str(folder), TIKTOKEN_CACHE_DIR=str(folder), LITELLM_LOCAL_MODEL_COST_MAP="True")
    os.environ.update(HEADROOM_OFFLINE="1", HEADROOM_BEACON="off")


def ours(engine, tool, transcript, *, claude=None, **options):
    """`claude` is the model for transcripts in Anthropic's format."""
    name = f"{tool}/{claude}/{options}/{transcript.name}"
    options |= transcript.options | ({"context_window": WINDOW} if tool == "fit_context" else {})
    if claude and transcript.format.name == "anthropic":
        options["model"] = claude

    def shrink(messages):
        took, reply = clocked(getattr(engine, tool), messages, conversation=name, **options)
        return took, reply.messages

    return shrink


def headroom(transcript):
    """None for a format that it does not take."""
    from headroom import compress

    model = {"openai": "gpt-4o", "anthropic": "claude-opus-4-6"}.get(transcript.format.name)

    def shrink(messages):
        took, result = clocked(compress, messages, model=model, model_limit=WINDOW)
        return took, result.messages

    return shrink if model else None


def langchain(transcript, *, edit_only=False, **settings):
    """The middleware, or with `edit_only` just its `ClearToolUsesEdit`, without the copy that protects the history."""
    from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, ModelRequest
    from langchain_core.messages.utils import count_tokens_approximately

    edit = ClearToolUsesEdit(**settings)
    middleware = ContextEditingMiddleware(edits=[edit])
    converted, homes, ends = _as_langchain(transcript)

    def shrink(messages):
        given = converted[: ends[len(messages)]]
        if edit_only:
            took, edited = clocked(edit.apply, given, count_tokens=count_tokens_approximately)[0], given
        else:
            request = ModelRequest(model=None, messages=given)
            took, edited = clocked(middleware.wrap_model_call, request, lambda request: request.messages)
        sent = list(messages)
        for message, (index, slot) in zip(edited, homes, strict=False):
            if slot and message.response_metadata:
                cleared = transcript.format.saying(slot.content, message.content, False)
                sent[index] = put(sent[index], slot.path, slot.content, cleared)
        return took, sent

    return shrink


def _as_langchain(transcript):
    """The messages, where each came from, and how many there are after each of the transcript's own."""
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    converted, homes, ends, waiting = [], [], [0], []
    for index, message in enumerate(transcript.messages):
        reading = transcript.format.read(message)
        text = "\n".join([*reading.reasoning, text_of(reading.said)])
        for slot in reading.slots:
            # Some formats give calls no ids, which LangChain needs.
            call_id = slot.call_id if slot.call_id in waiting or not waiting else waiting[0]
            waiting = [each for each in waiting if each != call_id]
            converted.append(ToolMessage(text_of(transcript.format.parts(slot.content)), tool_call_id=call_id))
            homes.append((index, slot))
        if reading.role == "model":
            if not converted or not isinstance(converted[-1], AIMessage):
                converted.append(AIMessage(""))
                homes.append((index, None))
                waiting = []
            converted[-1].content += text
            for call in reading.calls:
                arguments = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
                waiting.append(call.id or f"{index}.{len(waiting)}")
                converted[-1].tool_calls.append({"name": call.tool, "args": arguments, "id": waiting[-1]})
        elif reading.said:
            converted.append(HumanMessage(text))
            homes.append((index, None))
        ends.append(len(converted))
    return converted, homes, ends
