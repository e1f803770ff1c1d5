"""An agent for each further way of calling an SDK.

Each takes the host's tool and a list for all that the user is shown.
"""

import asyncio
import json
from contextlib import closing

import anthropic
import boto3
import openai
from google import genai

from mcp_context.client import AsyncConversation
from tests.client.loops import CLAUDE, GPT, SCHEMA, SYSTEM, THINKING
from tests.client.provider import FACT, SUMMARY, TASK, Reader, log_page

GEMINI = "gemini-3-pro"
TO_CLAUDE = {"model": CLAUDE, "max_tokens": 2000, "system": SYSTEM, "thinking": THINKING}


def chat_completions(chat, read_log, ask):
    function = {"name": "read_log", "parameters": SCHEMA, "strict": True}
    tools = [{"type": "function", "function": function}, *chat.tools("openai")]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    while (message := ask(model=GPT, messages=messages, tools=tools)).tool_calls:
        messages.append(message)
        for call in message.tool_calls:
            own = {"role": "tool", "tool_call_id": call.id}
            messages.append(chat.answer(call) or own | {"content": read_log(**json.loads(call.function.arguments))})


def chat_stream_true(chat, read_log, shown):
    def ask(**request):
        deltas = [chunk.choices[0].delta for chunk in chat.call(llm.chat.completions.create, stream=True, **request)]
        shown.extend(delta.content for delta in deltas)
        return deltas[0]

    with openai.OpenAI() as llm:
        chat_completions(chat, read_log, ask)


def chat_stream_helper(chat, read_log, shown):
    def ask(**request):
        with chat.call(llm.chat.completions.stream, **request) as stream:
            shown.extend(event.delta for event in stream if event.type == "content.delta")
            return stream.get_final_completion().choices[0].message

    with openai.OpenAI() as llm:
        chat_completions(chat, read_log, ask)


def chat_parse(chat, read_log, shown):
    def ask(**request):
        message = chat.call(llm.chat.completions.parse, **request).choices[0].message
        shown.append(message.content)
        return message

    with openai.OpenAI() as llm:
        chat_completions(chat, read_log, ask)


def chat_with_raw_response(chat, read_log, shown):
    def ask(**request):
        message = chat.call(llm.chat.completions.with_raw_response.create, **request).parse().choices[0].message
        shown.append(message.content)
        return message

    with openai.OpenAI() as llm:
        chat_completions(chat, read_log, ask)


def responses(chat, read_log, ask):
    tools = [{"type": "function", "name": "read_log", "parameters": SCHEMA}, *chat.tools("responses")]
    items = [{"role": "user", "content": TASK}]
    while True:
        output = ask(model=GPT, instructions=SYSTEM, input=items, tools=tools).output
        items += output
        if not (calls := [item for item in output if item.type == "function_call"]):
            return
        for call in calls:
            own = {"type": "function_call_output", "call_id": call.call_id}
            items.append(chat.answer(call) or own | {"output": read_log(**json.loads(call.arguments))})


def responses_stream_true(chat, read_log, shown):
    def ask(**request):
        events = list(chat.call(llm.responses.create, stream=True, **request))
        shown.extend(event.delta for event in events if event.type == "response.output_text.delta")
        assert events[0].type == "response.created"
        return events[-1].response

    with openai.OpenAI() as llm:
        responses(chat, read_log, ask)


def responses_stream_helper(chat, read_log, shown):
    def ask(**request):
        with chat.call(llm.responses.stream, **request) as stream:
            response = stream.get_final_response()
        shown.append(response.output_text)
        return response

    with openai.OpenAI() as llm:
        responses(chat, read_log, ask)


def responses_parse(chat, read_log, shown):
    def ask(**request):
        shown.append((response := chat.call(llm.responses.parse, **request)).output_text)
        return response

    with openai.OpenAI() as llm:
        responses(chat, read_log, ask)


def messages(chat, read_log, ask):
    tools = [{"name": "read_log", "input_schema": SCHEMA}, *chat.tools("anthropic")]
    history = [{"role": "user", "content": TASK}]
    while (message := ask(messages=history, tools=tools, **TO_CLAUDE)).stop_reason == "tool_use":
        results = [
            chat.answer(block) or {"type": "tool_result", "tool_use_id": block.id, "content": read_log(**block.input)}
            for block in message.content
            if block.type == "tool_use"
        ]
        history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]


def messages_stream_helper(chat, read_log, shown):
    def ask(**request):
        with chat.call(llm.messages.stream, **request) as stream:
            shown.extend(stream.text_stream)
            return stream.get_final_message()

    with anthropic.Anthropic() as llm:
        messages(chat, read_log, ask)


def beta_messages_parse(chat, read_log, shown):
    def ask(**request):
        message = chat.call(llm.beta.messages.parse, **request)
        shown.extend(block.text for block in message.content if block.type == "text")
        return message

    with anthropic.Anthropic() as llm:
        messages(chat, read_log, ask)


def messages_stream_true(chat, read_log, shown):
    def ask(**request):
        events = list(chat.call(llm.messages.create, stream=True, **request))
        message = events[0].message
        for event in events:
            if event.type == "content_block_start":
                message.content.append(event.content_block)
            elif event.type == "content_block_delta" and event.delta.type == "input_json_delta":
                message.content[-1].input = json.loads(event.delta.partial_json)
            elif event.type == "content_block_delta":
                field = event.delta.type.removesuffix("_delta")
                setattr(message.content[-1], field, getattr(event.delta, field))
        shown.extend(block.text for block in message.content if block.type == "text")
        message.stop_reason = events[-2].delta.stop_reason
        return message

    with anthropic.Anthropic() as llm:
        messages(chat, read_log, ask)


async def async_messages_stream_helper(chat, read_log, shown):
    tools = [{"name": "read_log", "input_schema": SCHEMA}, *chat.tools("anthropic")]
    history = [{"role": "user", "content": TASK}]
    async with anthropic.AsyncAnthropic() as llm:
        while True:
            async with await chat.call(llm.messages.stream, messages=history, tools=tools, **TO_CLAUDE) as stream:
                shown += [text async for text in stream.text_stream]
                message = await stream.get_final_message()
            if (call := message.content[-1]).type != "tool_use":
                return
            own = {"type": "tool_result", "tool_use_id": call.id}
            result = await chat.answer(call) or own | {"content": read_log(**call.input)}
            history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": [result]}]


def tool_runner(chat, read_log, shown):
    request = {"messages": [{"role": "user", "content": TASK}], "tools": [anthropic.beta_tool(read_log)], **TO_CLAUDE}
    with anthropic.Anthropic() as llm:
        for message in chat.call(llm.beta.messages.tool_runner, **request):
            shown.extend(block.text for block in message.content if block.type == "text")


def streaming_tool_runner(chat, read_log, shown):
    tools = [anthropic.beta_tool(read_log), *chat.tools("anthropic")]
    request = {"messages": [{"role": "user", "content": TASK}], "tools": tools, "stream": True, **TO_CLAUDE}
    with anthropic.Anthropic() as llm:
        for stream in chat.call(llm.beta.messages.tool_runner, **request):
            shown.extend(stream.text_stream)


async def async_tool_runner(chat, read_log, shown):
    @anthropic.beta_async_tool(name="read_log")
    async def tool(page: int) -> str:
        """One page of the build log."""
        return read_log(page)

    request = {"messages": [{"role": "user", "content": TASK}], "tools": [tool], "stream": True, **TO_CLAUDE}
    async with anthropic.AsyncAnthropic() as llm:
        runner = await chat.call(llm.beta.messages.tool_runner, **request)
        shown.append((await runner.until_done()).content[-1].text)


def texts_in(content):
    return [part.text for part in content.parts if part.text]


def generate_content_by_hand(chat, read_log, ask):
    declaration = {"function_declarations": [{"name": "read_log", "parameters_json_schema": SCHEMA}]}
    config = genai.types.GenerateContentConfig(system_instruction=SYSTEM, tools=[declaration, *chat.tools("gemini")])
    contents = [TASK]
    while (call := (content := ask(model=GEMINI, contents=contents, config=config)).parts[-1]).function_call:
        result = chat.answer(call) or genai.types.Part.from_function_response(
            name="read_log", response={"output": read_log(**call.function_call.args)}
        )
        contents += [content, result]


def generate_content(chat, read_log, shown):
    def ask(**request):
        content = chat.call(llm.models.generate_content, **request).candidates[0].content
        shown.extend(texts_in(content))
        return content

    with genai.Client() as llm:
        generate_content_by_hand(chat, read_log, ask)


def generate_content_stream(chat, read_log, shown):
    def ask(**request):
        parts = [part for chunk in chat.call(llm.models.generate_content_stream, **request) for part in chunk.parts]
        shown.extend(part.text for part in parts)
        return genai.types.ModelContent(parts)

    with genai.Client() as llm:
        generate_content_by_hand(chat, read_log, ask)


def automatically(*tools):
    config = {
        "system_instruction": SYSTEM,
        "tools": list(tools),
        "automatic_function_calling": {"maximum_remote_calls": 999},
    }
    return {"model": GEMINI, "contents": TASK, "config": config}


def automatic_function_calling(chat, read_log, shown):
    with genai.Client() as llm:
        shown.append(chat.call(llm.models.generate_content, **automatically(read_log, *chat.tools("gemini"))).text)


def automatic_function_calling_stream(chat, read_log, shown):
    with genai.Client() as llm:
        for chunk in chat.call(llm.models.generate_content_stream, **automatically(read_log)):
            shown.extend(texts_in(chunk))


async def async_automatic_function_calling_stream(chat, read_log, shown):
    with genai.Client() as both:
        async with both.aio as llm:
            async for chunk in await chat.call(llm.models.generate_content_stream, **automatically(read_log)):
                shown.extend(texts_in(chunk))


def interactions(chat, read_log, shown, ask):
    tools = [{"type": "function", "name": "read_log", "parameters": SCHEMA}, *chat.tools("interactions")]
    steps = [{"type": "user_input", "content": [{"type": "text", "text": TASK}]}]
    while True:
        said = ask(model=GEMINI, system_instruction=SYSTEM, input=steps, tools=tools, store=False)
        shown.extend(step.content[0].text for step in said if step.type == "model_output")
        if (call := said[-1]).type != "function_call":
            return
        own = {"type": "function_result", "call_id": call.id, "name": call.name}
        steps += [*said, chat.answer(call) or own | {"result": read_log(**call.arguments)}]


def interactions_create(chat, read_log, shown):
    with genai.Client() as llm:
        interactions(chat, read_log, shown, lambda **request: chat.call(llm.interactions.create, **request).steps)


def interactions_stream(chat, read_log, shown):
    def ask(**request):
        steps = []
        for event in chat.call(llm.interactions.create, stream=True, **request):
            if event.event_type == "step.start":
                steps.append(event.step)
            elif event.event_type == "step.delta":
                steps[-1].content = [genai.interactions.TextContent(text=event.delta.text)]
        return steps

    with genai.Client() as llm:
        interactions(chat, read_log, shown, ask)


def bedrock(chat, read_log, shown, ask):
    tools = [{"toolSpec": {"name": "read_log", "inputSchema": {"json": SCHEMA}}}, *chat.tools("bedrock")]
    request = {"modelId": f"us.anthropic.{CLAUDE}", "system": [{"text": SYSTEM}], "toolConfig": {"tools": tools}}
    history = [{"role": "user", "content": [{"text": TASK}]}]
    while True:
        blocks = ask(messages=history, inferenceConfig={"maxTokens": 2000}, **request)
        shown.extend(block.get("text") for block in blocks)
        if not (call := blocks[-1].get("toolUse")):
            return
        result = chat.answer(blocks[-1]) or {
            "toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": read_log(**call["input"])}]}
        }
        history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]


def bedrock_client():
    return closing(boto3.Session().client("bedrock-runtime"))


def converse(chat, read_log, shown):
    with bedrock_client() as llm:
        bedrock(chat, read_log, shown, lambda **given: chat.call(llm.converse, **given)["output"]["message"]["content"])


def converse_stream(chat, read_log, shown):
    def ask(**request):
        blocks = []
        for event in chat.call(llm.converse_stream, **request)["stream"]:
            match event:
                case {"contentBlockStart": {"start": start}} | {"contentBlockDelta": {"delta": {"text": _} as start}}:
                    blocks.append(start)
                case {"contentBlockDelta": {"delta": {"toolUse": {"input": arguments}}}}:
                    blocks[-1]["toolUse"]["input"] = json.loads(arguments)
        return blocks

    with bedrock_client() as llm:
        bedrock(chat, read_log, shown, ask)


ENTRY_POINTS = [
    *(chat_stream_true, chat_stream_helper, chat_parse, chat_with_raw_response),
    *(responses_stream_true, responses_stream_helper, responses_parse),
    *(messages_stream_true, messages_stream_helper, async_messages_stream_helper, beta_messages_parse),
    *(tool_runner, streaming_tool_runner, async_tool_runner),
    *(generate_content, generate_content_stream),
    *(automatic_function_calling, automatic_function_calling_stream, async_automatic_function_calling_stream),
    *(interactions_create, interactions_stream, converse, converse_stream),
]


def finishes(agent, provider, client, *, rounds, lines=None, script=Reader, **options):
    """The model gets back a fact from round 3. No tool runs twice, and the user sees no summary."""
    provider.script, pages, shown = script(rounds), [], []

    def read_log(page: int) -> str:
        """One page of the build log."""
        pages.append(page)
        return log_page(page, lines)

    if asyncio.iscoroutinefunction(agent):
        asyncio.run(agent(client.handle(AsyncConversation, None, options), read_log, shown))
    else:
        agent(client.conversation(**options), read_log, shown)

    assert shown[-1] == f"The passphrase is {FACT}."
    assert pages == list(range(1, rounds + 1))
    assert SUMMARY not in shown
    assert provider.script.saw_fact_before_searching is False
