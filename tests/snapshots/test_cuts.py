"""What is left of a result that was too long when it arrived."""
# ruff: noqa: E501

from inline_snapshot import snapshot

from mcp_context import Engine
from tests.snapshots.example import BUILD, BUILD_LOG, TASK
from tests.snapshots.refs import with_stable_refs


def cut(engine, text, max_bytes):
    return with_stable_refs(engine.truncate_output(text, max_bytes=max_bytes, conversation="invoice").text)


def test_a_log_keeps_its_head_its_tail_and_its_errors(engine):
    assert cut(engine, BUILD_LOG, 800) == snapshot("""\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[4/60] Rendering invoice 1004
[5/60] Rendering invoice 1005
[6/60] Rendering invoice 1006
[7/60] Rendering invoice 1007
[8/60] Rendering invoice 1008
[9/60] Rendering invoice 1009
[... 651 of 1905 bytes cut: read_history(ref=REF1, line=10, lines=21)]
error: invoice 1030 has no currency
[... 651 of 1905 bytes cut: read_history(ref=REF1, line=32, lines=21)]
[52/60] Rendering invoice 1052
[53/60] Rendering invoice 1053
[54/60] Rendering invoice 1054
[55/60] Rendering invoice 1055
[56/60] Rendering invoice 1056
[57/60] Rendering invoice 1057
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
""")


def test_one_long_line(engine):
    rows = ",".join(f'{{"invoice":{number},"paid":true}}' for number in range(1000, 1100))
    assert cut(engine, f"[{rows}]", 300) == snapshot(
        '[{"invoice":1000,"paid":true},{"invoice":1001,"paid":true},{"invoice":1002,"paid":true},{"invoice":1003,"paid":true},{"invoice":1004,"paid":true},{"invoice":1005,"paid":true},"[... 93 of 100 items cut: read_history(ref=REF1, offset=175)]",{"invoice":1099,"paid":true}]'
    )


def test_a_gap_with_the_hosts_own_hint():
    with Engine(":memory:", hint="run `history show {ref}`") as engine:
        assert cut(engine, BUILD_LOG, 300) == snapshot("""\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1735 of 1905 bytes cut: ref=REF1, line=4, lines=56: run `history show REF1`]
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
""")


def test_a_cut_result_in_a_request(engine, dialect):
    messages = [dialect.user(TASK), *dialect.round(BUILD)]
    *before, result = engine.fit_context(messages, max_bytes=300).messages
    assert before == messages[:-1]
    assert (
        with_stable_refs(result)
        == snapshot(
            {
                "openai": {
                    "role": "tool",
                    "tool_call_id": "call_build",
                    "content": """\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1704 of 1905 bytes cut: read_history(ref=REF1, line=4, lines=55)]
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
""",
                },
                "responses": {
                    "type": "function_call_output",
                    "call_id": "call_build",
                    "output": """\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1704 of 1905 bytes cut: read_history(ref=REF1, line=4, lines=55)]
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
""",
                },
                "anthropic": {
                    "role": "user",
                    "content": [
                        {
                            "type": "tool_result",
                            "tool_use_id": "call_build",
                            "content": """\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1704 of 1905 bytes cut: read_history(ref=REF1, line=4, lines=55)]
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
""",
                            "is_error": False,
                        }
                    ],
                },
                "gemini": {
                    "role": "user",
                    "parts": [
                        {
                            "functionResponse": {
                                "id": "call_build",
                                "name": "bash",
                                "response": {
                                    "output": """\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1704 of 1905 bytes cut: read_history(ref=REF1, line=4, lines=55)]
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
"""
                                },
                            }
                        }
                    ],
                },
                "ai-sdk": {
                    "role": "tool",
                    "content": [
                        {
                            "type": "tool-result",
                            "toolCallId": "call_build",
                            "toolName": "bash",
                            "output": {
                                "type": "text",
                                "value": """\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1704 of 1905 bytes cut: read_history(ref=REF1, line=4, lines=55)]
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
""",
                            },
                        }
                    ],
                },
                "bedrock": {
                    "role": "user",
                    "content": [
                        {
                            "toolResult": {
                                "toolUseId": "call_build",
                                "content": [
                                    {
                                        "text": """\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1704 of 1905 bytes cut: read_history(ref=REF1, line=4, lines=55)]
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
"""
                                    }
                                ],
                                "status": "success",
                            }
                        }
                    ],
                },
                "interactions": {
                    "type": "function_result",
                    "call_id": "call_build",
                    "name": "bash",
                    "result": """\
[1/60] Rendering invoice 1001
[2/60] Rendering invoice 1002
[3/60] Rendering invoice 1003
[... 1704 of 1905 bytes cut: read_history(ref=REF1, line=4, lines=55)]
[58/60] Rendering invoice 1058
[59/60] Rendering invoice 1059
[60/60] Rendering invoice 1060
Rendered 59 of 60.\
""",
                    "is_error": False,
                },
            }
        )[dialect.name]
    )
