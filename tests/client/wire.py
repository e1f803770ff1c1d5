"""The three provider APIs as the scripted provider speaks them: what each refuses, and how it answers.

Nothing here uses the product, so a fault in it cannot hide in its own judge.
"""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import groupby


class Refusal(Exception):
    def __init__(self, kind, body, status=400):
        self.kind, self.body, self.status = kind, body, status


@dataclass
class Say:
    """What the model answers, in no provider's shape."""

    text: str = ""
    calls: list = field(default_factory=list)
    """Each is (name, arguments)."""
    cut_off: bool = False


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])


def openai_refusal(kind, message, param, code=None, status=400):
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return Refusal(kind, {"error": error}, status)


def anthropic_refusal(kind, message):
    return Refusal(kind, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})


class Chat:
    def tools(self, body):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}

    def last_text(self, body):
        return text_of(body["messages"][-1]["content"])

    def overflow(self, tokens, window):
        message = (
            f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} "
            "tokens. Please reduce the length of the messages."
        )
        return openai_refusal("overflow", message, "messages", "context_length_exceeded")

    def check(self, body):
        waiting = []
        for message in [*body["messages"], {"role": "end"}]:
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    text = "messages with role 'tool' must be a response to a preceeding message with 'tool_calls'."
                    raise openai_refusal("orphan", f"Invalid parameter: {text}", "messages")
                waiting.remove(message["tool_call_id"])
            elif waiting:
                text = (
                    "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                    f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}"
                )
                raise openai_refusal("orphan", text, "messages")
            else:
                waiting = [call["id"] for call in message.get("tool_calls") or []]

    def reply(self, body, say, serial, tokens, written):
        message = {"role": "assistant", "content": say.text or None, "refusal": None, "annotations": []}
        if say.calls:
            message["tool_calls"] = [
                {"id": f"call_{serial}_{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(a)}}
                for n, (name, a) in enumerate(say.calls)
            ]
        unasked = body.get("stream") and not body.get("stream_options", {}).get("include_usage")
        usage = {"prompt_tokens": tokens, "completion_tokens": written, "total_tokens": tokens + written}
        finish = "length" if say.cut_off else "tool_calls" if say.calls else "stop"
        return {
            "id": f"chatcmpl-{serial}",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": None if unasked else usage,
        }

    def events(self, reply):
        choice = reply["choices"][0]
        calls = [{"index": n, **call} for n, call in enumerate(choice["message"].get("tool_calls", []))]
        delta = {**choice["message"], "tool_calls": calls or None}
        choices = [{"index": 0, "delta": delta, "finish_reason": choice["finish_reason"]}]
        yield {**reply, "object": "chat.completion.chunk", "choices": choices, "usage": None}
        if reply["usage"]:
            yield {**reply, "object": "chat.completion.chunk", "choices": []}


class Responses:
    def tools(self, body):
        return {tool["name"]: tool["parameters"] for tool in body.get("tools", [])}

    def last_text(self, body):
        last = body["input"][-1]
        return text_of(last.get("output") or last.get("content"))

    def overflow(self, tokens, window):
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        return openai_refusal("overflow", message, "input", "context_length_exceeded")

    def check(self, body):
        waiting = []
        for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
            kind = item.get("type")
            if kind == "reasoning" and following.get("type") != "function_call":
                text = f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
                raise openai_refusal("orphan", text, "input")
            if kind == "function_call":
                waiting.append(item["call_id"])
            elif kind == "function_call_output":
                if item["call_id"] not in waiting:
                    text = f"No tool call found for function call output with call_id {item['call_id']}."
                    raise openai_refusal("orphan", text, "input")
                waiting.remove(item["call_id"])
        if waiting:
            raise openai_refusal("orphan", f"No tool output found for function call {waiting[0]}.", "input")

    def reply(self, body, say, serial, tokens, written):
        output = []
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "status": "completed"}
            output.append({**message, "content": content})
        if say.calls:
            output.append({"type": "reasoning", "id": f"rs_{serial}", "summary": [], "encrypted_content": "c2VhbGVk"})
        for n, (name, arguments) in enumerate(say.calls):
            ids = {"id": f"fc_{serial}_{n}", "call_id": f"call_{serial}_{n}"}
            output.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)})
        return {
            "id": f"resp_{serial}",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "incomplete" if say.cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": tokens + written,
            },
        }

    def events(self, reply):
        opening = {**reply, "output": [], "status": "in_progress", "error": None}
        yield {"type": "response.created", "sequence_number": 0, "response": opening}
        for index, item in enumerate(reply["output"]):
            place = {"output_index": index, "item_id": item["id"], "content_index": 0}
            empty = {key: item[key][:0] for key in ("content", "arguments") if key in item}
            yield {"type": "response.output_item.added", **place, "item": {**item, **empty}}
            if "arguments" in item:
                yield {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
            if "content" in item:
                yield {"type": "response.content_part.added", **place, "part": {**item["content"][0], "text": ""}}
                yield {"type": "response.output_text.delta", **place, "delta": text_of(item["content"]), "logprobs": []}
            yield {"type": "response.output_item.done", **place, "item": item}
        if reply["status"] == "failed":
            yield {"type": "error", "sequence_number": 1, "error": reply["error"]}
        yield {"type": f"response.{reply['status']}", "sequence_number": 2, "response": reply}


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def canonical(value):
    """Without what the API does not compare: cache markers, and keys that only state a default."""
    if isinstance(value, list):
        return [canonical(item) for item in value]
    if isinstance(value, dict):
        return {
            key: canonical(blocks(item) if key == "content" else item)
            for key, item in sorted(value.items())
            if key != "cache_control" and item is not None and item is not False
        }
    return value


class Prefix:
    """Fingerprints the system prompt, the tools and the blocks so far. Thinking itself is chained apart."""

    def __init__(self, body):
        self.hash = hashlib.sha256(repr(canonical([blocks(body.get("system", [])), body.get("tools", [])])).encode())
        self.last_thinking = None

    def signature(self):
        return f"{self.hash.hexdigest()[:24]}.{self.last_thinking}"

    def add(self, role, block):
        """False for a thinking block that was produced after another prefix, or after another thinking block."""
        if block["type"] != "thinking":
            self.hash.update(repr((role, canonical(block))).encode())
            return True
        digest, _, followed = block["signature"].partition(".")
        unbroken = self.last_thinking in (None, followed)  # thinking may be removed from the start of history
        self.last_thinking = digest
        return unbroken and digest == self.hash.hexdigest()[:24]


class Messages:
    def tools(self, body):
        return {tool["name"]: tool["input_schema"] for tool in body.get("tools", [])}

    def last_text(self, body):
        last = blocks(body["messages"][-1]["content"])[-1]
        return last.get("text") or text_of(last.get("content"))

    def overflow(self, tokens, window):
        return anthropic_refusal("overflow", f"prompt is too long: {tokens} tokens > {window} maximum")

    def turns(self, body):
        for role, run in groupby(body["messages"], lambda message: message["role"]):
            yield role, [block for message in run for block in blocks(message["content"])]

    def check(self, body):
        waiting = []
        for at, (_, content) in enumerate([*self.turns(body), ("end", [])]):
            results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
            if strays := set(results) - set(waiting):
                text = (
                    f"messages.{at}.content.0: unexpected `tool_use_id` found in `tool_result` blocks: {min(strays)}. "
                    "Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
                )
                raise anthropic_refusal("orphan", text)
            if missing := set(waiting) - {block.get("tool_use_id") for block in content[: len(waiting)]}:
                text = (
                    f"messages.{at - 1}: `tool_use` ids were found without `tool_result` blocks immediately after: "
                    f"{min(missing)}. Each `tool_use` block must have a corresponding `tool_result` block in the next "
                    "message."
                )
                raise anthropic_refusal("orphan", text)
            if any(block["type"] == "text" and not block["text"].strip() for block in content):
                raise anthropic_refusal("empty", "messages: text content blocks must be non-empty")
            waiting = [block["id"] for block in content if block["type"] == "tool_use"]
        self.prefix(body)

    def prefix(self, body):
        prefix = Prefix(body)
        for at, (role, content) in enumerate(self.turns(body)):
            for n, block in enumerate(content):
                if not prefix.add(role, block):
                    text = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                    raise anthropic_refusal("stale thinking", f"messages.{at}.content.{n}: {text}")
        return prefix

    def reply(self, body, say, serial, tokens, written):
        content = []
        if body.get("thinking"):
            thought = f"Step {serial}: decide what to look at next."
            content.append({"type": "thinking", "thinking": thought, "signature": self.prefix(body).signature()})
        if say.text:
            content.append({"type": "text", "text": say.text, "citations": None})
        for n, (name, arguments) in enumerate(say.calls):
            content.append({"type": "tool_use", "id": f"toolu_{serial}_{n}", "name": name, "input": arguments})
        # Most of a cached prompt is reported outside `input_tokens`.
        usage = {"input_tokens": 3, "cache_creation_input_tokens": 7, "cache_read_input_tokens": tokens - 10}
        return {
            "id": f"msg_{serial}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn",
            "stop_sequence": None,
            "usage": {**usage, "output_tokens": written},
        }

    def events(self, reply):
        yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}
        for index, block in enumerate(reply["content"]):
            if block["type"] == "tool_use":
                start, deltas = (
                    {"input": {}},
                    [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
                )
            else:
                start = {key: "" for key in ("text", "thinking", "signature") if key in block}
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in start]
            yield {"type": "content_block_start", "index": index, "content_block": {**block, **start}}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]}
        yield {"type": "message_stop"}


APIS = {"/v1/chat/completions": Chat(), "/v1/responses": Responses(), "/v1/messages": Messages()}
