"""Pydantic AI: `Agent(model, capabilities=[ManageContext(client)])`."""

from base64 import b64decode
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

from pydantic_ai import FunctionToolset, RetryModelRequest, RunContext, Tool, ToolFailed
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_core import to_jsonable_python

from mcp_context.adapters import translation
from mcp_context.adapters.translation import Added, Block, Piece, Translation
from mcp_context.client.api import AsyncConversation, BaseClient
from mcp_context.client.operations import ConversationOptions, checked_options
from mcp_context.client.request import Messages, Request, forces_a_call, leaves_room_to_think
from mcp_context.client.steps import run_async
from mcp_context.prompts import model_tools


class ManageContext(AbstractCapability[Any]):
    """Fits each request to the window, and adds the retrieval tools. The run's own history keeps the originals.

    Args:
        client: A `Client` or an `AsyncClient`.
        conversation: By default, the run's `conversation_id`.
    """

    def __init__(
        self, client: BaseClient, conversation: str | None = None, **options: Unpack[ConversationOptions]
    ) -> None:
        checked_options(options)
        self._client = client
        self._id = conversation
        self._options = options
        self._mended: list[Exception] = []

    @classmethod
    def get_serialization_name(cls) -> None:
        """A client cannot be written in an agent's spec."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        bound = copy(self)
        bound._id = self._id or ctx.conversation_id
        bound._mended = []
        return bound

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([Tool.from_schema(self._tool(tool.name), *tool) for tool in model_tools(bound=True)])

    def get_wrapper_model(self, model: Model) -> Model:
        return _FittedModel(model, self._conversation(), self._mended)

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ai.ModelResponse:
        raise RetryModelRequest() if error in self._mended else error

    def _conversation(self) -> AsyncConversation:
        return self._client.handle(AsyncConversation, self._id, self._options)

    def _tool(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def retrieve(**arguments: Any) -> Any:
            text, images, is_error = await self._conversation().retrieve(name, arguments)
            if is_error:
                raise ToolFailed(text)
            files = [ai.BinaryContent(b64decode(data), media_type=mime) for mime, data in images]
            return [text, *files] if files else text

        return retrieve


class _FittedModel(WrapperModel):
    def __init__(self, wrapped: Model, conversation: AsyncConversation, mended: list[Exception]) -> None:
        super().__init__(wrapped)
        self._mended = mended
        self._conversation = conversation

    async def request(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ai.ModelResponse:
        def send(fitted: list[ai.ModelMessage]) -> Any:
            return self.wrapped.request(fitted, model_settings, model_request_parameters)

        request = self._request(send, messages, model_settings, model_request_parameters)
        response: ai.ModelResponse = await run_async(self._conversation.turn(request))
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        async with AsyncExitStack() as stack:

            def send(fitted: list[ai.ModelMessage]) -> Any:
                opened = self.wrapped.request_stream(fitted, model_settings, model_request_parameters, run_context)
                return stack.enter_async_context(opened)

            request = self._request(send, messages, model_settings, model_request_parameters)
            stream = await run_async(self._conversation.turn(request))
            try:
                yield stream
            except Exception as error:
                # OpenAI's Responses report an overflow inside the stream. Only the agent can open another.
                if await run_async(self._conversation.recover(request, error)):
                    self._mended.append(error)
                raise
        self._conversation.observe(_raw(stream.get()))

    def _request(
        self,
        send: Callable[[list[ai.ModelMessage]], Any],
        messages: list[ai.ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> Request:
        translated = Translation(list(_pieces(message)) for message in messages)
        restore = partial(_restored, translated, messages)
        merged: dict[str, Any] = {**(self.settings or {}), **(settings or {})}

        def summarize(fitted: Messages, max_tokens: int) -> Any:
            changed: Any = {**merged, "tool_choice": "auto"} if forces_a_call(merged.get("tool_choice")) else {**merged}
            changed.pop("stop_sequences", None)
            if leaves_room_to_think(max_tokens, merged.get("anthropic_thinking")) and not merged.get("thinking"):
                changed["max_tokens"] = max_tokens
            as_text = replace(parameters, allow_text_output=True)
            if parameters.output_mode == "native":
                as_text = replace(as_text, output_mode="text", output_object=None)
            return self.wrapped.request(restore(fitted), changed, as_text)

        options = {
            "format": "anthropic",
            "model": self.model_name,
            "context_window": self.context_window,
            "max_output_tokens": merged.get("max_tokens"),
        }
        return Request(translated.array, lambda fitted: send(restore(fitted)), summarize, _raw, options)


def _pieces(message: ai.ModelMessage) -> Iterator[Piece]:
    if isinstance(message, ai.ModelResponse):
        yield from (Piece("assistant", at, _said(part, message)) for at, part in enumerate(message.parts))
        return
    # Results come first, as providers want them.
    for at, part in sorted(enumerate(message.parts), key=lambda pair: not isinstance(pair[1], ai.ToolReturnPart)):
        if isinstance(part, ai.ToolReturnPart):
            text = part.model_response_str(wrap_if_error=False)
            content = [translation.text(text), *map(_content, part.files)] if part.files else text
            yield Piece("user", at, translation.result(part.tool_call_id, content, is_error=part.outcome != "success"))
        elif isinstance(part, ai.UserPromptPart):
            items = [part.content] if isinstance(part.content, str) else part.content
            yield from (Piece("user", at, _content(item)) for item in items)
        else:  # system prompts and the framework's own records, which must outlive a summary
            yield Piece("system", at, translation.text(str(getattr(part, "content", None) or part.part_kind)))


def _said(part: ai.ModelResponsePart, response: ai.ModelResponse) -> Block:
    if isinstance(part, ai.ToolCallPart):
        return translation.call(part.tool_call_id, part.tool_name, to_jsonable_python(part.args_as_dict()))
    if isinstance(part, ai.ThinkingPart):
        by_claude = part.provider_name == "anthropic" or "claude" in (response.model_name or "")
        return {"type": "thinking", "thinking": part.content, "signature": part.signature if by_claude else None}
    if isinstance(part, ai.NativeToolCallPart):
        return translation.text(f"{part.tool_name}({part.args_as_json_str()})")
    if isinstance(part, ai.NativeToolReturnPart):
        return translation.text(part.model_response_str())
    return _content(getattr(part, "content", None) or "")


def _content(item: Any) -> Block:
    if isinstance(item, ai.BinaryContent):
        source = {"type": "base64", "media_type": item.media_type, "data": item.base64}
        return {"type": "image" if item.is_image else "document", "source": source}
    if isinstance(item, ai.FileUrl):
        kind = "image" if isinstance(item, ai.ImageUrl) else "document"
        return {"type": kind, "source": {"type": "url", "url": item.url}}
    if isinstance(item, ai.UploadedFile):
        return {"type": "document", "source": {"type": "file", "file_id": item.file_id}}
    return translation.text(item if isinstance(item, str) else str(getattr(item, "content", "")))


def _restored(translated: Translation, messages: list[ai.ModelMessage], fitted: Messages) -> list[ai.ModelMessage]:
    instructions = next((m.instructions for m in reversed(messages) if isinstance(m, ai.ModelRequest)), None)
    restored: list[ai.ModelMessage] = []
    for item in translated.read(fitted):
        if not isinstance(item, Added):
            message: Any = messages[item.message]
            if item.results or len(item.parts) < len(message.parts):
                parts = [_shrunk(message.parts[at], item.results.get(at)) for at in sorted(item.parts)]
                message = replace(message, parts=parts)
            restored.append(message)
        elif item.role == "assistant":
            restored.append(ai.ModelResponse([ai.TextPart(item.text)]))
        else:
            restored.append(ai.ModelRequest([ai.UserPromptPart(item.text)], instructions=instructions))
    return restored


def _shrunk(part: Any, content: list[Block] | None) -> Any:
    if content is None:
        return part
    text = "\n".join(block["text"] for block in content if block["type"] == "text")
    files = [file for file in part.files if _content(file) in content]
    return replace(part, content=[text, *files] if files else text)


def _raw(response: Any) -> dict[str, Any] | None:
    if not isinstance(response, ai.ModelResponse):
        return None
    return translation.reply(
        response.text or "",
        calls_tools=bool(response.tool_calls),
        finish_reason=response.finish_reason,
        tokens=(response.usage.input_tokens, response.usage.output_tokens),
    )
