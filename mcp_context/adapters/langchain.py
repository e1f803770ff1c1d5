"""LangChain: `create_agent(model, tools, middleware=[ContextMiddleware(client)])`."""

import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.structured_output import AutoStrategy, OutputToolBinding, ToolStrategy
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import StructuredTool

from mcp_context import jsontext
from mcp_context.adapters import translation
from mcp_context.adapters.translation import Added, Block, Piece, Role, Translation
from mcp_context.client.api import BaseClient
from mcp_context.client.operations import ConversationOptions, Operations, checked_options
from mcp_context.client.plain import plain
from mcp_context.client.request import Messages, Request, leaves_room_to_think
from mcp_context.client.steps import Steps, run, run_async
from mcp_context.config.policy import RETRIEVAL
from mcp_context.prompts import model_tools

_ID = "mcp_context_conversation"
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def conversation_of(messages: Sequence[BaseMessage]) -> str | None:
    """The id of the conversation that these messages belong to, for example to delete it."""
    return next(
        (message.response_metadata[_ID] for message in reversed(messages) if _ID in message.response_metadata), None
    )


class ContextMiddleware(AgentMiddleware[Any, Any]):
    """Fits each request to the window, and adds the retrieval tools. The graph's state keeps the originals.

    Args:
        client: A `Client` or an `AsyncClient`; either serves `invoke` and `ainvoke`.
        conversation: By default each history gets an id, kept in its answers' `response_metadata`. The `thread_id`
            would not do: there may be none, and a sub-agent inherits its parent's.
    """

    def __init__(
        self, client: BaseClient, conversation: str | None = None, **options: Unpack[ConversationOptions]
    ) -> None:
        checked_options(options)
        self._client = client
        self._id = conversation
        self._options = options
        # They only declare the tools: `wrap_tool_call` answers, since it sees which conversation is asking.
        self.tools = [
            StructuredTool(name=name, description=description, args_schema=schema)
            for name, description, schema in model_tools(bound=True)
        ]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return run(self._turn(request, handler, asynchronous=False))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await run_async(self._turn(request, handler, asynchronous=True))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return run(self._retrieve(request)) if request.tool_call["name"] in RETRIEVAL else handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return await (
            run_async(self._retrieve(request)) if request.tool_call["name"] in RETRIEVAL else handler(request)
        )

    def _conversation(self, state: Any) -> Operations:
        id = self._id or conversation_of(state["messages"]) or uuid.uuid4().hex
        return self._client.handle(Operations, id, self._options)

    def _retrieve(self, request: ToolCallRequest) -> Steps[ToolMessage]:
        call = request.tool_call
        text, images, is_error = yield from self._conversation(request.state).retrieval(call["name"], call["args"])
        blocks: list[Any] = [{"type": "image", "base64": data, "mime_type": mime} for mime, data in images]
        content = [translation.text(text), *blocks] if images else text
        return ToolMessage(
            content, tool_call_id=call["id"], name=call["name"], status="error" if is_error else "success"
        )

    def _turn(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any], *, asynchronous: bool
    ) -> Steps[ModelResponse[Any]]:
        conversation = self._conversation(request.state)
        translated = Translation(list(_pieces(message)) for message in request.messages)
        restore = partial(_restored, translated, request.messages)
        model = request.model

        def summarize(fitted: Messages, max_tokens: int) -> Any:
            # Not through `handler`, which would stream the summary to the user and ask for structured output.
            settings = dict(request.model_settings)
            if hasattr(model, "max_tokens") and leaves_room_to_think(max_tokens, getattr(model, "thinking", None)):
                settings["max_tokens"] = max_tokens
            bound = model.bind_tools([*request.tools, *_output_tools(request)], **settings)
            messages = [*filter(None, [request.system_message]), *restore(fitted)]
            return (bound.ainvoke if asynchronous else bound.invoke)(messages, {"tags": ["nostream"]})

        def send(fitted: Messages) -> Any:
            return handler(request.override(messages=restore(fitted)))

        options = {
            "format": "anthropic",
            "model": getattr(model, "model_name", None) or getattr(model, "model", None),
            "context_window": (model.profile or {}).get("max_input_tokens"),
        }
        response: ModelResponse[Any] = yield from conversation.turn(
            Request(translated.array, send, summarize, _raw, options)
        )
        for message in response.result:
            message.response_metadata[_ID] = conversation.id
        return response


def _output_tools(request: ModelRequest[Any]) -> list[Any]:
    """Those that the agent adds for a structured answer. A summary request must declare the same tools."""
    strategy = request.response_format
    if isinstance(strategy, AutoStrategy) and not (request.model.profile or {}).get("structured_output"):
        strategy = ToolStrategy(strategy.schema)
    specs = strategy.schema_specs if isinstance(strategy, ToolStrategy) else []
    return [OutputToolBinding.from_schema_spec(spec).tool for spec in specs]


def _pieces(message: BaseMessage) -> Iterator[Piece]:
    if isinstance(message, ToolMessage):
        content = message.content if isinstance(message.content, str) else list(map(_block, message.content))
        yield Piece("user", 0, translation.result(message.tool_call_id, content, is_error=message.status == "error"))
        return
    role: Role = (
        "system" if isinstance(message, SystemMessage) else "assistant" if isinstance(message, AIMessage) else "user"
    )
    for at, item in enumerate(_items(message)):
        block = _block(item)
        if block["type"] in _CALL_BLOCKS:  # `tool_calls` has it too
            block = translation.text("")
        elif block["type"] == "tool_result":
            block = translation.result(
                block["tool_use_id"], block.get("content", ""), is_error=bool(block.get("is_error"))
            )
        elif block["type"] == "reasoning" and message.response_metadata.get("model_provider") == "anthropic":
            block = {"type": "thinking", "thinking": block.get("reasoning", ""), **block.get("extras", {})}
        elif block["type"] == "non_standard" and block["value"].get("type") == "redacted_thinking":
            block = block["value"]
        elif block["type"] == "thinking" and message.response_metadata.get("model_provider") == "google_genai":
            block = {"type": "thinking", "thinking": block.get("thinking", "")}  # only Claude's may be removed
        yield Piece(role, at, block)
    if isinstance(message, AIMessage):
        for call in (*message.tool_calls, *message.invalid_tool_calls):
            yield Piece(role, -1, translation.call(call["id"], call["name"], plain(call["args"])))


def _items(message: BaseMessage) -> Sequence[Any]:
    return [message.content] if isinstance(message.content, str) else message.content or [""]


def _block(item: Any) -> Block:
    if isinstance(item, str):
        return translation.text(item)
    block: Block = plain(item)
    if not isinstance(block.get("type"), str):
        return translation.text(jsontext.compact(block))
    if "base64" in block:  # LangChain's own spelling of media
        block["data"] = block.pop("base64")
    return block


def _restored(translated: Translation, messages: list[AnyMessage], fitted: Messages) -> list[AnyMessage]:
    restored: list[AnyMessage] = []
    for item in translated.read(fitted):
        if isinstance(item, Added):
            restored.append(AIMessage(item.text) if item.role == "assistant" else HumanMessage(item.text))
            continue
        message = messages[item.message]
        items = _items(message)
        content: Any = None
        if isinstance(message, ToolMessage):
            content = _shrunk(items, item.results[0]) if item.results else None
        elif item.results or len(item.parts - {-1}) < len(items):
            kept = ((at, part) for at, part in enumerate(items) if at in item.parts)
            content = [part | {"content": item.results[at]} if at in item.results else part for at, part in kept]
        restored.append(message if content is None else message.model_copy(update={"content": content}))
    return restored


def _shrunk(items: Sequence[Any], content: list[Block]) -> Any:
    """Media that stays is the framework's own block."""
    if len(content) == 1 and content[0].keys() == {"type", "text"}:
        return content[0]["text"]
    blocks = list(map(_block, items))
    return [items[blocks.index(block)] if block in blocks else block for block in content]


def _raw(response: Any) -> dict[str, Any] | None:
    message = response.result[0] if isinstance(response, ModelResponse) and response.result else response
    if not isinstance(message, AIMessage):
        return None
    about, usage = message.response_metadata, message.usage_metadata
    incomplete = (about.get("incomplete_details") or {}).get("reason")
    return translation.reply(
        message.text,
        calls_tools=bool(message.tool_calls or message.invalid_tool_calls),
        finish_reason=about.get("finish_reason") or about.get("stop_reason") or about.get("done_reason") or incomplete,
        tokens=(usage["input_tokens"], usage["output_tokens"]) if usage else (0, 0),
    )
