"""Gemini's two APIs and Bedrock's Converse, as the scripted provider speaks them. See `wire`."""

import base64
import json
import struct
import zlib

from tests.client.wire import APIS, Refusal, text_of

SIGNATURE = base64.b64encode(b"\xfb\xff\xfe sealed").decode()
"""It differs in the two alphabets of base64."""


def google_refusal(kind, message):
    return Refusal(kind, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})


class Google:
    def overflow(self, tokens, window):
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        return google_refusal("overflow", message)

    def framed(self, events):
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


class Gemini(Google):
    def tools(self, body):
        declared = (each for tool in body.get("tools", []) for each in tool["functionDeclarations"])
        return {each["name"]: each.get("parametersJsonSchema") or each["parameters_json_schema"] for each in declared}

    def last_text(self, body):
        last = body["contents"][-1]["parts"][-1]
        return last.get("text") or "\n".join(map(str, last.get("functionResponse", {}).get("response", {}).values()))

    def check(self, body):
        waiting = []
        for content in [*body["contents"], {"parts": []}]:
            parts = content["parts"]
            if [part["functionResponse"]["name"] for part in parts if "functionResponse" in part] != waiting:
                raise google_refusal("orphan", "A function response turn must come right after a function call turn.")
            calls = [part for part in parts if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            if calls and calls[0].get("thoughtSignature", "").translate(str.maketrans("-_", "+/")) != SIGNATURE:
                raise google_refusal("signature", "Function call is missing a thought_signature.")

    def reply(self, body, say, serial, tokens, written):
        calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.calls]
        for call in calls[:1]:
            call["thoughtSignature"] = SIGNATURE
        content = {"role": "model", "parts": [{"text": say.text}] * bool(say.text) + calls}
        return {
            "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if say.cut_off else "STOP"}],
            "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": written},
        }

    def events(self, reply):
        (candidate,) = reply["candidates"]
        parts = candidate["content"]["parts"]
        yield from ({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts[:-1])
        yield reply | {"candidates": [candidate | {"content": {"role": "model", "parts": parts[-1:]}}]}


class Interactions(Google):
    def tools(self, body):
        return {tool["name"]: tool["parameters"] for tool in body.get("tools", [])}

    def last_text(self, body):
        last = body["input"][-1]
        return text_of(last.get("result") or last.get("content"))

    def check(self, body):
        calls = [step["id"] for step in body["input"] if step["type"] == "function_call"]
        if calls != [step["call_id"] for step in body["input"] if step["type"] == "function_result"]:
            raise google_refusal("orphan", "Each function call needs its function result.")

    def reply(self, body, say, serial, tokens, written):
        steps = [{"type": "thought", "signature": SIGNATURE}]
        if say.text:
            steps.append({"type": "model_output", "content": [{"type": "text", "text": say.text}]})
        for n, (name, arguments) in enumerate(say.calls):
            steps.append({"type": "function_call", "id": f"call_{serial}_{n}", "name": name, "arguments": arguments})
        status = "incomplete" if say.cut_off else "requires_action" if say.calls else "completed"
        usage = {"total_input_tokens": tokens, "total_output_tokens": written}
        return {"id": f"i{serial}", "model": body["model"], "status": status, "steps": steps, "usage": usage}

    def events(self, reply):
        yield {"event_type": "interaction.created", "interaction": {"id": reply["id"], "status": "in_progress"}}
        for index, step in enumerate(reply["steps"]):
            yield {
                "event_type": "step.start",
                "index": index,
                "step": {k: v for k, v in step.items() if k != "content"},
            }
            yield from ({"event_type": "step.delta", "index": index, "delta": text} for text in step.get("content", []))
            yield {"event_type": "step.stop", "index": index}
        yield {"event_type": "interaction.completed", "interaction": {k: v for k, v in reply.items() if k != "steps"}}


def bedrock_refusal(kind, message):
    return Refusal(kind, {"__type": "ValidationException", "message": message})


class Converse:
    def tools(self, body):
        specs = (tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", []))
        return {spec["name"]: spec["inputSchema"]["json"] for spec in specs}

    def last_text(self, body):
        last = body["messages"][-1]["content"][-1]
        return last.get("text") or text_of(last.get("toolResult", {}).get("content"))

    def overflow(self, tokens, window):
        return bedrock_refusal("overflow", "Input is too long for requested model.")

    def check(self, body):
        waiting = []
        for message in [*body["messages"], {"content": []}]:
            blocks = message["content"]
            if [block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block] != waiting:
                raise bedrock_refusal("orphan", f"Expected toolResult blocks for the following Ids: {waiting}")
            waiting = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]

    def reply(self, body, say, serial, tokens, written):
        content = [{"text": say.text}] if say.text else []
        for n, (name, arguments) in enumerate(say.calls):
            content.append({"toolUse": {"toolUseId": f"tooluse_{serial}_{n}", "name": name, "input": arguments}})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn",
            "usage": {"inputTokens": tokens, "outputTokens": written, "totalTokens": tokens + written},
        }

    def events(self, reply):
        yield "messageStart", {"role": "assistant"}
        for index, block in enumerate(reply["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            if call := block.get("toolUse"):
                yield "contentBlockStart", place | {"start": {"toolUse": {k: call[k] for k in ("toolUseId", "name")}}}
            yield (
                "contentBlockDelta",
                place | {"delta": {"toolUse": {"input": json.dumps(call["input"])}} if call else block},
            )
            yield "contentBlockStop", place
        yield "messageStop", {"stopReason": reply["stopReason"]}
        yield "metadata", {"usage": reply["usage"]}

    def framed(self, events):
        return b"".join(frame(*event) for event in events)


def frame(kind, event):
    """One message of AWS's event stream: sizes, string headers and the payload, with two checksums."""
    pairs = [(b":event-type", kind.encode()), (b":message-type", b"event")]
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs)
    payload = json.dumps(event).encode()
    message = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message += zlib.crc32(message).to_bytes(4) + headers + payload
    return message + zlib.crc32(message).to_bytes(4)


def api_at(path):
    signs = {"enerateContent": Gemini, "/interactions": Interactions, "/converse": Converse}
    return APIS.get(path) or next(api() for sign, api in signs.items() if sign in path)
