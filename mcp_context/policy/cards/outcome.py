"""What a call asked for and how it ended, each in a few words on one line."""

import re
from typing import Any

from mcp_context.config.calls import command_of, file_read, files_named, is_shell, purpose_of
from mcp_context.config.secrets import mask_secrets
from mcp_context.conversation.branch import Result
from mcp_context.formats.base import Call
from mcp_context.policy.cards import records
from mcp_context.policy.cards.body import Body, body_of
from mcp_context.policy.cards.wording import file_name, quoted

_LABEL_TOKENS = 14
_OUTCOME_TOKENS = 15
_SHORT_CHARS = 80
_ENDING_CHARS = 2000

_ROUTINE = re.compile(
    r"^\s*cd\s+\S+\s*(?:&&|;)\s*| 2>&1| 2>/dev/null|(?:(?<=\brg)|(?<=grep))(?: -[nrRE]+\b| -[ABC] ?\d+)+"
)
_PATCHED_FILE = re.compile(r"\*\*\* \w+ File: ([^\n\\]+)")
_PRINTED_LINES = re.compile(r"sed -n ['\"]?(\d{1,9}),(\d{1,9})p(?![;\d])")
_SUBJECT_KEYS = ("pattern", "query", "url", "description", "subject", "name")

_COUNT = r"\d+ (?:failed|passed|errors?|failing|passing|failures?|problems?)\b"
_TEST_COUNTS = re.compile(rf"(?m)^[\s=✖]*(?:Tests:?\s+|test result: \w+\. |Found )?({_COUNT}.*)")
_VERDICT = re.compile(
    r"(?m)^(?:FAILED \(\w+=\d+.*|OK(?: \(.*\))?$|BUILD (?:SUCCESS|FAIL)\w*| ?\d+ files? changed(?=,)|\d+ issues\b)"
)
_GO_PACKAGE = re.compile(r"(?m)^(ok|FAIL) *\t\S")
_CLOSING_WORDS = re.compile(r"(?i)\b(?:succe(?:ss|eded)\w*|passed|done|completed?|finished|built|\d+ of \d+)\b")
# From the most telling to the least. Each line of Python's traceback but the last is only the way there.
_ERRORS = (
    re.compile(r"(?m)^(?:E +)?((?:\w+\.)*+\w*(?:Error|Exception)(?:: (?!\(none\)).*|$))"),
    re.compile(r"(?m)^E +(\S.*)"),
    re.compile(r"(?m)^(.{0,200}?\b(?i:error|fatal|panic)(?:\[\w+\]| \w+\d)?:(?! \(none\)).*| *--- FAIL.*|FAILED .*)"),
    re.compile(r"(?m)^(\S+:\d+:\d+: .*|.{0,200}(?:not found|No such file|denied|timed out).*)"),
)
_SIGNS_OF_AN_ERROR = ("\nTraceback (most", "\nerror:", "\nerror[", "\nfatal:", "\npanic:", "\n--- FAIL", " error TS")
_SAYS_NOTHING = re.compile(r"(?i)\W*|.*\((?:none|empty)\)|.*(?:exit|with) code:? -?\d+\W*")
_CONFIRMATION = re.compile(r"(?i)success|updated|created|applied|^(?:ok|done)\W*$")
_NO_OUTPUT = re.compile(r"(?i)|\((?:\w+ completed with )?no output\)")
_RELAYED = re.compile(r"\A(?:(?:Error(?: \w+ing (?:MCP )?tool \S+)?|MCP error -?\d+): )+")
"""What each layer between a tool and the model puts before the cause."""
_ONE_PATH = re.compile(r"[\w.@~-]*(?:/[\w.@-]+)+")
_HELP = re.compile(r"(?ims)^usage: .*^ +-\S")


def label_of(call: Call, most_tokens: int = _LABEL_TOKENS) -> str:
    """Such as `engine.ts:140-219`, or the command. It leaves out the tool's name, and is empty without arguments."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    if (file := file_read(call.tool, call.arguments)) and file != call.tool:
        first, last = lines_asked_for(call)
        return quoted(file_name(file), most_tokens) + (f":{first}-{last or ''}" if first else "")
    command, files = command_of(call.arguments), files_named(arguments)
    if "*** Begin Patch" in call.text[:200]:
        subject = " ".join(map(file_name, _PATCHED_FILE.findall(call.text)))
    elif command and not (files and command.isidentifier()):  # an editor's `command` is a word such as `create`
        label = quoted(_ROUTINE.sub("", command[:1000]), most_tokens)
        # The first words of a long command, such as `python3 <<EOF import`, say less than what it is for.
        description = arguments.get("description")
        if not (label.endswith("…") and isinstance(description, str) and description.strip()):
            return label
        subject = description
    else:
        named = [value for key in _SUBJECT_KEYS if isinstance(value := arguments.get(key), str) and value]
        plain = (str(value) for value in arguments.values() if type(value) in (str, int, float))
        subject = " ".join([*named[:1], *map(file_name, files)] or plain)
    return quoted(subject, most_tokens)


def lines_asked_for(call: Call) -> tuple[int | None, int | None]:
    """The first and last line of a read, as far as the call gives them."""
    if found := _PRINTED_LINES.search(command_of(call.arguments)):
        return int(found[1]), int(found[2])
    numbers: dict[str, Any] = call.arguments if isinstance(call.arguments, dict) else {}
    if isinstance(span := numbers.get("view_range"), list):
        numbers = dict(zip(("start_line", "end_line"), span, strict=False))
    numbers = {
        key.lower().replace("_", ""): value for key, value in numbers.items() if type(value) is int and value > 0
    }
    first, last = numbers.get("offset") or numbers.get("startline"), numbers.get("endline")
    if "limit" in numbers:
        last = (first or 1) + numbers["limit"] - 1
    return first or (last and 1), last


def outcome_of(result: Result) -> str:
    """Such as `exit 1: first error`, `3 failed, 40 passed` or `120 rows`. Empty when there is nothing to say."""
    if result.facts.private:
        return "failed" if result.is_error else ""
    body = body_of(result)
    if body.value is not None and not body.failed:
        return records.size_of(body.value)
    said = ending_of(result, body)
    text = body.text.strip()
    if not (said or body.failed) and len(text) <= _SHORT_CHARS and not _CONFIRMATION.search(text):
        if _NO_OUTPUT.fullmatch(text):  # which for a check or a search is the answer
            return "no output" if is_shell(result.tool) and not result.facts.media_tokens else ""
        if _ONE_PATH.fullmatch(text):  # the folders are what `find` or `which` was asked for
            return mask_secrets(text)
        said = text
    return with_status(body, said, _OUTCOME_TOKENS)


def ending_of(result: Result, body: Body) -> str:
    """The summary line, or else the first error. A file or a search may hold either, and mean nothing by it."""
    purpose, _ = purpose_of(result.tool, result.call.call.arguments if result.call else None)
    if not body.failed and purpose in ("code", "prose"):
        return ""
    ending = body.text[-_ENDING_CHARS:]
    if not body.failed and purpose == "other" and body.text.startswith("Error"):  # many tools have no other way
        return _RELAYED.sub("Error: ", body.text[:_ENDING_CHARS])
    if summary := _summary_in(ending):
        return summary
    if body.failed or (is_shell(result.tool) and _reports_an_error(body.text)):
        opening = _RELAYED.sub("", body.text[:_ENDING_CHARS])
        # A command states the cause last, unless it goes on to explain its options.
        lines = reversed(ending.splitlines()) if body.exit_code and not _HELP.search(opening) else opening.splitlines()
        return first_error(body) or next((line for line in lines if not _SAYS_NOTHING.fullmatch(line)), "")
    last = ending.rstrip().rpartition("\n")[2]
    is_remark = len(last) <= _SHORT_CHARS and last[:1].isalnum() and not re.match(r"\S*[:/]|\d+\W", last)
    return last if is_remark and purpose == "output" and _CLOSING_WORDS.search(last) else ""


def first_error(body: Body) -> str:
    if isinstance(body.value, dict) and (error := body.value.get("error")):
        return str(error.get("message", error) if isinstance(error, dict) else error)
    return next((found[1] for pattern in _ERRORS if (found := pattern.search(body.text))), "")


def with_status(body: Body, said: str, most_tokens: int) -> str:
    """Never `exit 0`, which would contradict a failure that a pipe has hidden from the exit code."""
    status = f"exit {body.exit_code}" if body.exit_code else "failed" if body.failed and "failed" not in said else ""
    return ": ".join(filter(None, [status, said and quoted(said, most_tokens - 3 * bool(status))]))


def _reports_an_error(text: str) -> bool:
    return any(map(f"\n{text}".__contains__, _SIGNS_OF_AN_ERROR))


def _summary_in(ending: str) -> str:
    if lines := _TEST_COUNTS.findall(ending):
        counts = re.findall(_COUNT, " ".join(lines[-2:]) if "ing" in lines[-1][:14] else lines[-1])  # Mocha has two
        return ", ".join(count for count in counts if not count.startswith("0 ")) or counts[0]
    if verdicts := _VERDICT.findall(ending):
        return str(verdicts[-1])
    packages = _GO_PACKAGE.findall(ending)
    return "tests ok" if packages and "FAIL" not in ending else ""
