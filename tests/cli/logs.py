"""Small logs in the shape that Claude Code and Codex write."""

import json
from itertools import count


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")
    return path


class ClaudeLog:
    def __init__(self, cwd="/no/such/folder", session="session-1", **shared):
        self.records = [{"type": "file-history-snapshot", "messageId": "m", "snapshot": {}}]
        self.shared = {"sessionId": session, "cwd": str(cwd), "timestamp": "2026-03-01T10:00:00.000Z", **shared}
        self.last = None
        self._ids = count(1)

    def record(self, parent=None, **fields):
        uuid = f"uuid-{next(self._ids)}"
        self.records.append({"parentUuid": parent or self.last, "uuid": uuid, **self.shared, **fields})
        self.last = uuid
        return uuid

    def user(self, content, parent=None):
        return self.record(parent, type="user", message={"role": "user", "content": content})

    def assistant(self, answer, block):
        message = {"id": answer, "role": "assistant", "model": "claude-opus-4-6", "content": [block]}
        return self.record(type="assistant", message=message)

    def say(self, answer, text):
        return self.assistant(answer, {"type": "text", "text": text})

    def call(self, answer, call_id, command):
        return self.assistant(
            answer, {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
        )

    def result(self, call_id, text, parent=None):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": text}], parent)

    def compact(self, summary):
        self.last = None
        self.record(type="system", subtype="compact_boundary")
        self.user(summary)


def claude_session(cwd="/no/such/folder", session="session-1"):
    """Two parallel calls, a compaction, and one more round."""
    log = ClaudeLog(cwd, session)
    log.user("Why does the café's checkout fail?")
    log.records.append({"type": "api-request-blob", "message": {"role": "system", "content": "A copy."}})
    log.say("a1", "Looking.")
    first, second = log.call("a1", "t1", "pytest"), log.call("a1", "t2", "git log")
    log.result("t1", "FAILED test_checkout_total\nbefore-compaction-fact", first)
    log.result("t2", "abc123 Round prices late", second)
    log.say("a2", "Rounding.")
    log.compact("Summary: prices are rounded late.")
    log.call("a3", "t3", "pytest")
    log.result("t3", "1 passed\nafter-compaction-fact")
    log.say("a4", "Fixed.")
    return log.records


def codex_record(kind, **payload):
    return {"timestamp": "2026-03-02T10:00:00.000Z", "type": kind, "payload": payload}


def codex_item(**payload):
    return codex_record("response_item", **payload)


def codex_message(role, text):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    return codex_item(type="message", role=role, content=[part])


def codex_round(call_id, command, output):
    arguments = json.dumps({"cmd": command})
    return [
        codex_item(type="function_call", name="exec_command", call_id=call_id, arguments=arguments),
        codex_item(type="function_call_output", call_id=call_id, output=output),
    ]


def codex_session(cwd="/no/such/folder", session="thread-1"):
    prompt = codex_message("user", "Why does the checkout fail?")
    kept = [prompt["payload"], {"type": "compaction", "encrypted_content": "opaque"}]
    return [
        codex_record("session_meta", id=session, cwd=str(cwd)),
        codex_record("turn_context", model="gpt-5.5"),
        prompt,
        codex_record("event_msg", type="user_message", message="Why does the checkout fail?"),
        codex_item(type="reasoning", summary=[], encrypted_content="opaque"),
        *codex_round("c1", "pytest", "FAILED test_checkout_total\nbefore-compaction-fact"),
        codex_record("compacted", message="", replacement_history=kept),
        *codex_round("c2", "pytest", "1 passed\nafter-compaction-fact"),
        codex_message("assistant", "Fixed."),
    ]


def one_round(output, tool="shell", prompt="Go."):
    """In OpenAI's format."""
    call = {"id": "c1", "type": "function", "function": {"name": tool, "arguments": '{"command": "make"}'}}
    return [
        {"role": "user", "content": prompt},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": output},
    ]


def gemini_session(session="gemini-1", results_apart=True):
    """One round, a rewind of the second prompt, and its replacement. Older versions keep no result apart."""
    response = {"functionResponse": {"id": "c1", "name": "run_shell_command", "response": {"output": "2 failed"}}}
    call = {"id": "c1", "name": "run_shell_command", "args": {"command": "pytest"}}

    def message(id, kind, content, **more):
        return {"id": id, "timestamp": "2026-03-03T10:00:00.000Z", "type": kind, "content": content, **more}

    def answer(id, content, **more):
        tokens = {"input": 9000, "output": 20, "cached": 4000, "thoughts": 80}
        return message(id, "gemini", content, model="gemini-2.5-pro", tokens=tokens, **more)

    return [
        {"sessionId": session, "projectHash": "0" * 64, "kind": "main"},
        message("u1", "user", [{"text": "Why does the checkout fail?"}]),
        {"$set": {"lastUpdated": "2026-03-03T10:00:00.000Z"}},
        answer("g1", ""),
        answer("g1", "", toolCalls=[call | {"status": "success", "result": [response]}]),
        *[message("u2", "user", [response])] * results_apart,
        message("i1", "info", "An update is available."),
        answer("g2", "Rounding."),
        message("u3", "user", "wrong"),
        answer("g3", "No."),
        {"$rewindTo": "u3"},
        {"$patch": {"updates": [{"id": "u2", "content": [{"text": "[masked]"}]}]}},
        message("u4", "user", "right"),
        answer("g4", "Fixed."),
    ]


def opencode_export(directory="/no/such/folder", session="ses_1"):
    """One round, a compaction, and one more answer."""

    def message(role, *parts, **more):
        if role == "assistant":
            tokens = {"input": 1000, "output": 20, "reasoning": 5, "cache": {"read": 8000, "write": 500}}
            more |= {"modelID": "claude-opus-4-6", "tokens": tokens}
        return {"info": {"role": role, "time": {"created": 1772618400000}, **more}, "parts": list(parts)}

    state = {"status": "completed", "input": {"command": "pytest"}, "output": "2 failed"}
    messages = [
        message("user", {"type": "text", "text": "Why does the checkout fail?"}),
        message("assistant", {"type": "step-start"}, {"type": "tool", "tool": "bash", "callID": "c1", "state": state}),
        message("user", {"type": "compaction", "auto": True}),
        message("assistant", {"type": "text", "text": "Summary: prices are rounded late."}, summary=True),
        message("assistant", {"type": "text", "text": "Fixed."}),
    ]
    return {"info": {"id": session, "directory": str(directory)}, "messages": messages}


def text(words):
    return {"type": "text", "text": words}


def cursor_rows():
    call = {"type": "tool_use", "name": "Shell", "input": {"command": "pytest -k totals"}}
    return [
        {"role": "user", "message": {"content": [text("Why does the checkout fail?")]}},
        {"role": "assistant", "message": {"content": [text("Prices are rounded late."), call]}},
        {"type": "turn_ended", "status": "success"},
    ]


def cline_array(rounds, joined=False):
    messages = [{"role": "user", "content": [text("<task>Fix it.</task>")]}]
    for path, output in rounds:
        heading = f"[read_file for '{path}'] Result:"
        blocks = [text(f"{heading}\n{output}")] if joined else [text(heading), text(output)]
        messages.append({"role": "assistant", "content": f"Reading.\n<read_file>\n<path>{path}</path>\n</read_file>"})
        messages.append({"role": "user", "content": [*blocks, text("<environment_details>noon</environment_details>")]})
    return [*messages, {"role": "assistant", "content": "Done."}]
