"""What stands in place of a folded result."""
# ruff: noqa: E501

from inline_snapshot import snapshot

from mcp_context import Engine
from tests.core.dialects import ANTHROPIC, OPENAI
from tests.snapshots.example import BUILD, READ, SCREENSHOT, TEST, conversation
from tests.snapshots.refs import with_stable_refs


def fold(engine, messages):
    return with_stable_refs(engine.fold_history(messages, keep_rounds=1, timing="now").messages)


def test_cards_read_the_same_in_every_format(engine, dialect):
    *cards, _ = dialect.texts(fold(engine, conversation(dialect, READ, TEST, BUILD)))
    assert cards == snapshot(
        [
            "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]",
            "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]",
            "[Folded read_history(ref=REF3) make invoices; error: invoice 1030 has no currency]",
        ]
    )


def test_pruning_writes_the_same_cards(engine, dialect):
    messages = conversation(dialect, READ, TEST, BUILD)
    pruned = engine.prune_results(messages, conversation="pruned", target_tokens=1, keep_recent=0, min_chars=0)
    assert with_stable_refs(pruned.messages) == fold(engine, messages)


def test_a_card_with_little_room_lists_the_names_that_are_frequent_and_short(engine):
    text = " ".join(f"rarely_used_name_{number}" for number in range(30)) + " line_total" * 3
    card, _ = OPENAI.texts(fold(engine, conversation(OPENAI, BUILD._replace(text=text))))
    assert "line_total" in card
    assert "rarely_used_name_29" not in card


def test_a_card_leaves_out_names_that_are_still_in_sight(engine):
    messages = [*conversation(OPENAI, READ), OPENAI.user("Look at line_total and tax_rate.")]
    assert OPENAI.texts(fold(engine, messages))[0] == snapshot(
        "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price]"
    )


def test_the_card_of_an_image(engine):
    assert ANTHROPIC.envelopes(fold(engine, conversation(ANTHROPIC, SCREENSHOT)))[0] == snapshot(
        {
            "type": "tool_result",
            "tool_use_id": "call_shot",
            "content": [{"type": "text", "text": "[Folded with media read_history(ref=REF1) The invoice page.]"}],
            "is_error": False,
        }
    )


def test_a_card_with_the_hosts_own_hint():
    with Engine(":memory:", hint="run `history show {ref}`") as engine:
        assert OPENAI.texts(fold(engine, conversation(OPENAI, READ)))[0] == snapshot(
            "[Folded ref=REF1: run `history show REF1`; invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]"
        )


def test_the_whole_request(engine, dialect):
    assert (
        fold(engine, conversation(dialect, READ, TEST))
        == snapshot(
            {
                "openai": [
                    {"role": "user", "content": "The invoice total is a cent too low. Fix it."},
                    {
                        "role": "assistant",
                        "content": "I'll take a look.",
                        "tool_calls": [
                            {
                                "id": "call_read",
                                "type": "function",
                                "function": {"name": "read_file", "arguments": '{"path": "shop/invoice.py"}'},
                            },
                            {
                                "id": "call_test",
                                "type": "function",
                                "function": {"name": "bash", "arguments": '{"command": "pytest -q"}'},
                            },
                        ],
                    },
                    {
                        "role": "tool",
                        "tool_call_id": "call_read",
                        "content": "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]",
                    },
                    {
                        "role": "tool",
                        "tool_call_id": "call_test",
                        "content": "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]",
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
                        "type": "function_call",
                        "name": "read_file",
                        "arguments": '{"path": "shop/invoice.py"}',
                        "call_id": "call_read",
                    },
                    {
                        "type": "function_call",
                        "name": "bash",
                        "arguments": '{"command": "pytest -q"}',
                        "call_id": "call_test",
                    },
                    {
                        "type": "function_call_output",
                        "call_id": "call_read",
                        "output": "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]",
                    },
                    {
                        "type": "function_call_output",
                        "call_id": "call_test",
                        "output": "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]",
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
                        "content": [
                            {"type": "text", "text": "I'll take a look."},
                            {
                                "type": "tool_use",
                                "id": "call_read",
                                "name": "read_file",
                                "input": {"path": "shop/invoice.py"},
                            },
                            {"type": "tool_use", "id": "call_test", "name": "bash", "input": {"command": "pytest -q"}},
                        ],
                    },
                    {
                        "role": "user",
                        "content": [
                            {
                                "type": "tool_result",
                                "tool_use_id": "call_read",
                                "content": "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]",
                                "is_error": False,
                            },
                            {
                                "type": "tool_result",
                                "tool_use_id": "call_test",
                                "content": "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]",
                                "is_error": True,
                            },
                        ],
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
                        "content": [
                            {"type": "text", "text": "I'll take a look."},
                            {
                                "type": "tool-call",
                                "toolCallId": "call_read",
                                "toolName": "read_file",
                                "input": {"path": "shop/invoice.py"},
                            },
                            {
                                "type": "tool-call",
                                "toolCallId": "call_test",
                                "toolName": "bash",
                                "input": {"command": "pytest -q"},
                            },
                        ],
                    },
                    {
                        "role": "tool",
                        "content": [
                            {
                                "type": "tool-result",
                                "toolCallId": "call_read",
                                "toolName": "read_file",
                                "output": {
                                    "type": "text",
                                    "value": "[Folded read_history(ref=REF1) invoice.py; defines line_total:7 invoice_total:11 refund_total:17; names: lookup_regional_surcharge unit_price tax_rate]",
                                },
                            },
                            {
                                "type": "tool-result",
                                "toolCallId": "call_test",
                                "toolName": "bash",
                                "output": {
                                    "type": "error-text",
                                    "value": "[Folded read_history(ref=REF2) pytest -q; 1 failed, 3 passed; names: test_invoice test_half_cents_round_up make_invoice invoice_total]",
                                },
                            },
                        ],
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
