"""Needs Node and `npm install --prefix tests/core/ai_sdk`, so run by name."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from mcp_context.formats import FORMATS
from tests.core.dialects import AI_SDK, Use, output, png
from tests.core.test_sdk_types import class_of, table

FOLDER = Path(__file__).with_name("ai_sdk")
LOG = output("old")
RUN = {"stdout": LOG, "stderr": "", "outcome": {"type": "exit", "exitCode": 1}}
SCREEN = {"type": "computer_screenshot", "imageUrl": f"data:image/png;base64,{png(1280, 800)}"}


def test_every_part_and_output_is_a_known_case():
    folder = FOLDER / "node_modules/@ai-sdk/provider-utils/src/types"
    source = "".join(path.read_text() for path in [folder / "content-part.ts", *folder.glob("tool-approval-re*.ts")])
    outputs = table(text="error-text content", json="json error-json", opaque="execution-denied")
    parts = table(
        text="text",
        media="""image file file-data file-id file-reference file-url
            image-data image-file-id image-file-reference image-url""",
        thought="reasoning",
        call="tool-call",
        result="tool-result",
        state="custom",
        opaque="reasoning-file tool-approval-request tool-approval-response",
    )
    assert set(re.findall(r"^\s+type: '([\w-]+)'", source, re.MULTILINE)) == {*outputs, *parts}
    for kind, expected in outputs.items():
        assert FORMATS["ai-sdk"].parts({"output": {"type": kind, "value": "x"}})[0].kind == expected
    for kind, expected in parts.items():
        assert class_of("ai-sdk", {"role": "tool", "content": [{"type": kind, "text": "x"}]}) == expected


@pytest.mark.parametrize(
    ("tool", "arguments", "value"),
    [
        ("shell", {"action": {"commands": ["make"]}}, {"output": [RUN]}),
        ("local_shell", {"action": {"type": "exec", "command": ["make"]}}, {"output": LOG}),
        (
            "apply_patch",
            {"callId": "a", "operation": {"type": "delete_file", "path": "a.py"}},
            {"status": "failed", "output": LOG},
        ),
        ("computer", {"actions": [], "pendingSafetyChecks": [], "status": "completed"}, {"output": SCREEN}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_sdk_takes_a_folded_output_of_each_tool_that_it_validates(engine, tool, arguments, value):
    messages = [AI_SDK.user("Go."), *AI_SDK.round(Use("a", "", tool=tool, arguments=arguments)), *AI_SDK.rounds(1)]
    AI_SDK.envelopes(messages)[0]["output"] = {"type": "json", "value": value}
    reply = engine.fold_history(messages, keep_rounds=1, timing="now")

    done = subprocess.run(
        ["node", "request.js"], cwd=FOLDER, input=json.dumps(reply.messages), capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    (sent,) = [item for item in json.loads(done.stdout) if item.get("type") == f"{tool}_call_output"]
    assert f"ref={reply.refs[0]}" in FORMATS["responses"].parts(sent)[0].text
