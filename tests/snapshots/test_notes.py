"""What stands in place of a whole round under `style="rounds"`."""
# ruff: noqa: E501

from inline_snapshot import snapshot

from tests.snapshots.example import READ, TEST, conversation
from tests.snapshots.refs import with_stable_refs


def test_the_whole_request(engine, dialect):
    """Gemini takes no note, so there only the results are folded."""
    reply = engine.fold_history(conversation(dialect, READ, TEST), keep_rounds=1, timing="now", style="rounds")
    assert (
        with_stable_refs(reply.messages)
        == snapshot(
            {
                "openai": [
                    {"role": "user", "content": "The invoice total is a cent too low. Fix it."},
                    {
                        "role": "assistant",
                        "content": """\
I'll take a look.
[Folded 1 read_file, 1 bash: call_read read_history(ref=REF1) line_total unit_price invoice_total tax_rate refund_total; call_test read_history(ref=REF2) test_invoice test_half_cents_round_up make_invoice AssertionError]\
""",
                    },
                    {
                        "role": "assistant",
                        "content": None,
                        "tool_calls": [
                            {
                                "id": "call_status",
                                "type": "function",
                                "function": {"name": "bash", "arguments": '{"command": "git status"}'},
                            }
                        ],
                    },
                    {"role": "tool", "tool_call_id": "call_status", "content": "nothing to commit"},
                ],
                "responses": [
                    {"role": "user", "content": "The invoice total is a cent too low. Fix it."},
                    {
                        "type": "message",
                        "role": "assistant",
                        "phase": "commentary",
                        "content": [{"type": "output_text", "text": "I'll take a look.", "annotations": []}],
                    },
                    {
                        "role": "assistant",
                        "content": "[Folded 1 read_file, 1 bash: call_read read_history(ref=REF1) line_total unit_price invoice_total tax_rate refund_total; call_test read_history(ref=REF2) test_invoice test_half_cents_round_up make_invoice AssertionError]",
                    },
                    {
                        "type": "function_call",
                        "name": "bash",
                        "arguments": '{"command": "git status"}',
                        "call_id": "call_status",
                    },
                    {"type": "function_call_output", "call_id": "call_status", "output": "nothing to commit"},
                ],
                "anthropic": [
                    {"role": "user", "content": "The invoice total is a cent too low. Fix it."},
                    {
                        "role": "assistant",
                        "content": """\
I'll take a look.
[Folded 1 read_file, 1 bash: call_read read_history(ref=REF1) line_total unit_price invoice_total tax_rate refund_total; call_test failed read_history(ref=REF2) test_invoice test_half_cents_round_up make_invoice AssertionError]\
""",
                    },
                    {
                        "role": "assistant",
                        "content": [
                            {
                                "type": "tool_use",
                                "id": "call_status",
                                "name": "bash",
                                "input": {"command": "git status"},
                            }
                        ],
                    },
                    {
                        "role": "user",
                        "content": [
                            {
                                "type": "tool_result",
                                "tool_use_id": "call_status",
                                "content": "nothing to commit",
                                "is_error": False,
                            }
                        ],
                    },
                ],
                "gemini": [
                    {"role": "user", "parts": [{"text": "The invoice total is a cent too low. Fix it."}]},
                    {
                        "role": "model",
                        "parts": [
                            {"text": "I'll take a look."},
                            {
                                "functionCall": {
                                    "id": "call_read",
                                    "name": "read_file",
                                    "args": {"path": "shop/invoice.py"},
                                },
                                "thoughtSignature": "c2lnbmVk",
                            },
                            {"functionCall": {"id": "call_test", "name": "bash", "args": {"command": "pytest -q"}}},
                        ],
                    },
                    {
                        "role": "user",
                        "parts": [
                            {
                                "functionResponse": {
                                    "id": "call_read",
                                    "name": "read_file",
                                    "response": {
                                        "output": "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]"
                                    },
                                }
                            },
                            {
                                "functionResponse": {
                                    "id": "call_test",
                                    "name": "bash",
                                    "response": {
                                        "error": "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]"
                                    },
                                }
                            },
                        ],
                    },
                    {
                        "role": "model",
                        "parts": [
                            {
                                "functionCall": {
                                    "id": "call_status",
                                    "name": "bash",
                                    "args": {"command": "git status"},
                                },
                                "thoughtSignature": "c2lnbmVk",
                            }
                        ],
                    },
                    {
                        "role": "user",
                        "parts": [
                            {
                                "functionResponse": {
                                    "id": "call_status",
                                    "name": "bash",
                                    "response": {"output": "nothing to commit"},
                                }
                            }
                        ],
                    },
                ],
                "ai-sdk": [
                    {"role": "user", "content": "The invoice total is a cent too low. Fix it."},
                    {
                        "role": "assistant",
                        "content": """\
I'll take a look.
[Folded 1 read_file, 1 bash: call_read read_history(ref=REF1) line_total unit_price invoice_total tax_rate refund_total; call_test failed read_history(ref=REF2) test_invoice test_half_cents_round_up make_invoice AssertionError]\
""",
                    },
                    {
                        "role": "assistant",
                        "content": [
                            {
                                "type": "tool-call",
                                "toolCallId": "call_status",
                                "toolName": "bash",
                                "input": {"command": "git status"},
                            }
                        ],
                    },
                    {
                        "role": "tool",
                        "content": [
                            {
                                "type": "tool-result",
                                "toolCallId": "call_status",
                                "toolName": "bash",
                                "output": {"type": "text", "value": "nothing to commit"},
                            }
                        ],
                    },
                ],
                "bedrock": [
                    {"role": "user", "content": [{"text": "The invoice total is a cent too low. Fix it."}]},
                    {
                        "role": "assistant",
                        "content": [
                            {"text": "I'll take a look."},
                            {
                                "toolUse": {
                                    "toolUseId": "call_read",
                                    "name": "read_file",
                                    "input": {"path": "shop/invoice.py"},
                                }
                            },
                            {"toolUse": {"toolUseId": "call_test", "name": "bash", "input": {"command": "pytest -q"}}},
                        ],
                    },
                    {
                        "role": "user",
                        "content": [
                            {
                                "toolResult": {
                                    "toolUseId": "call_read",
                                    "content": [
                                        {
                                            "text": "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]"
                                        }
                                    ],
                                    "status": "success",
                                }
                            },
                            {
                                "toolResult": {
                                    "toolUseId": "call_test",
                                    "content": [
                                        {
                                            "text": "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]"
                                        }
                                    ],
                                    "status": "error",
                                }
                            },
                        ],
                    },
                    {
                        "role": "assistant",
                        "content": [
                            {
                                "toolUse": {
                                    "toolUseId": "call_status",
                                    "name": "bash",
                                    "input": {"command": "git status"},
                                }
                            }
                        ],
                    },
                    {
                        "role": "user",
                        "content": [
                            {
                                "toolResult": {
                                    "toolUseId": "call_status",
                                    "content": [{"text": "nothing to commit"}],
                                    "status": "success",
                                }
                            }
                        ],
                    },
                ],
                "interactions": [
                    {
                        "type": "user_input",
                        "content": [{"type": "text", "text": "The invoice total is a cent too low. Fix it."}],
                    },
                    {"type": "model_output", "content": [{"type": "text", "text": "I'll take a look."}]},
                    {
                        "type": "function_call",
                        "id": "call_read",
                        "name": "read_file",
                        "arguments": {"path": "shop/invoice.py"},
                    },
                    {"type": "function_call", "id": "call_test", "name": "bash", "arguments": {"command": "pytest -q"}},
                    {
                        "type": "function_result",
                        "call_id": "call_read",
                        "name": "read_file",
                        "result": "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]",
                        "is_error": False,
                    },
                    {
                        "type": "function_result",
                        "call_id": "call_test",
                        "name": "bash",
                        "result": "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]",
                        "is_error": True,
                    },
                    {
                        "type": "function_call",
                        "id": "call_status",
                        "name": "bash",
                        "arguments": {"command": "git status"},
                    },
                    {
                        "type": "function_result",
                        "call_id": "call_status",
                        "name": "bash",
                        "result": "nothing to commit",
                        "is_error": False,
                    },
                ],
            }
        )[dialect.name]
    )
