"""What `grep_history` and `read_history` answer."""
# ruff: noqa: E501

import pytest
from inline_snapshot import snapshot

from mcp_context import Client
from tests.core.dialects import OPENAI, Use
from tests.snapshots.example import BUILD, READ, SCREENSHOT, TEST, conversation
from tests.snapshots.refs import with_stable_refs


def folded_chat(engine, dialect, *uses):
    """A conversation in which these results were folded, and their refs."""
    chat = Client(engine).conversation("invoice")
    return chat, chat.fold_history(conversation(dialect, *uses), keep_rounds=1, timing="now").refs


def page(chat, tool, **arguments):
    return with_stable_refs(chat.retrieve(tool, arguments).text)


def answer(chat, dialect, tool, **arguments):
    """The result of a call that the model makes, as the host sends it back."""
    (message,) = dialect.calls([Use("call_back", "", tool=tool, arguments=arguments)])
    (call,) = message.get("tool_calls") or message.get("content") or message.get("parts") or [message]
    return with_stable_refs(chat.answer(call))


@pytest.fixture
def chat(engine, dialect):
    return folded_chat(engine, dialect, READ, TEST, BUILD)[0]


def test_hits_in_results(chat):
    assert page(chat, "grep_history", pattern="invoice_total") == snapshot("""\
## bash(command: pytest -q), 1 round ago
4: >       assert invoice_total(invoice) == Decimal("0.13")
  -> read_history(ref=REF1, line=1, lines=30)
## read_file(path: shop/invoice.py), 1 round ago
11: def invoice_total(invoice):
  -> read_history(ref=REF2, line=6, lines=30)
[No more hits.]\
""")


def test_hits_with_context(chat):
    assert page(chat, "grep_history", pattern="^error", context=1) == snapshot("""\
## bash(command: make invoices), 1 round ago
30- [30/60] Rendering invoice 1030
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
""")


def test_hits_in_messages_and_calls(engine):
    chat, _ = folded_chat(engine, OPENAI, READ, TEST)
    assert page(chat, "grep_history", pattern="too low|a look|pytest") == snapshot("""\
## assistant message calling read_file, bash, 1 round ago
1: I'll take a look.
  -> read_history(ref=REF1, line=1, lines=30)
5: command: pytest -q
## user message, 2 rounds ago
1: The invoice total is a cent too low. Fix it.
  -> read_history(ref=REF2, line=1, lines=30)
[No more hits.]\
""")


def test_no_hit(chat):
    assert page(chat, "grep_history", pattern="ROUND_HALF_UP") == snapshot(
        'No matches. Try a shorter pattern, or mode="words".'
    )


def test_a_full_page_of_hits_says_how_to_go_on(engine):
    log = "\n".join(f"Sent reminder {number}" for number in range(400))
    chat, _ = folded_chat(engine, OPENAI, BUILD._replace(text=log))
    lines = page(chat, "grep_history", pattern="reminder").splitlines()
    assert (len(lines), lines[:3], lines[-2:]) == snapshot(
        (
            53,
            [
                "## bash(command: make invoices), 1 round ago",
                "1: Sent reminder 0",
                "  -> read_history(ref=REF1, line=1, lines=30)",
            ],
            [
                "50: Sent reminder 49",
                '[More hits: grep_history(pattern="reminder", page=2)]',
            ],
        )
    )


def test_a_whole_original(engine, dialect):
    chat, (ref,) = folded_chat(engine, dialect, TEST)
    assert page(chat, "read_history", ref=ref) == snapshot("""\
[bash(command: pytest -q): lines 1-7 of 7]
tests/test_invoice.py ..F.
    def test_half_cents_round_up():
        invoice = make_invoice(price="0.125", quantity=1)
>       assert invoice_total(invoice) == Decimal("0.13")
E       AssertionError: assert Decimal('0.12') == Decimal('0.13')
FAILED tests/test_invoice.py::test_half_cents_round_up
1 failed, 3 passed in 0.04s
[End.]\
""")


def test_some_lines_of_an_original(engine, dialect):
    chat, (ref,) = folded_chat(engine, dialect, BUILD)
    assert page(chat, "read_history", ref=ref, line=30, lines=3) == snapshot("""\
[bash(command: make invoices): lines 30-32 of 62]
[30/60] Rendering invoice 1030
error: invoice 1030 has no currency
[31/60] Rendering invoice 1031
[More: read_history(ref=REF1, line=33, lines=3)]\
""")


def test_a_search_as_a_tool_result(chat, dialect):
    assert (
        answer(chat, dialect, "grep_history", pattern="no currency")
        == snapshot(
            {
                "openai": {
                    "role": "tool",
                    "tool_call_id": "call_back",
                    "content": """\
## bash(command: make invoices), 1 round ago
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
33- [32/60] Rendering invoice 1032
34- [33/60] Rendering invoice 1033
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
""",
                },
                "responses": {
                    "type": "function_call_output",
                    "call_id": "call_back",
                    "output": """\
## bash(command: make invoices), 1 round ago
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
33- [32/60] Rendering invoice 1032
34- [33/60] Rendering invoice 1033
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
""",
                },
                "anthropic": {
                    "type": "tool_result",
                    "tool_use_id": "call_back",
                    "content": """\
## bash(command: make invoices), 1 round ago
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
33- [32/60] Rendering invoice 1032
34- [33/60] Rendering invoice 1033
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
""",
                    "is_error": False,
                },
                "gemini": {
                    "functionResponse": {
                        "name": "grep_history",
                        "response": {
                            "output": """\
## bash(command: make invoices), 1 round ago
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
33- [32/60] Rendering invoice 1032
34- [33/60] Rendering invoice 1033
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
"""
                        },
                        "id": "call_back",
                    }
                },
                "ai-sdk": {
                    "type": "tool-result",
                    "toolCallId": "call_back",
                    "toolName": "grep_history",
                    "output": {
                        "type": "text",
                        "value": """\
## bash(command: make invoices), 1 round ago
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
33- [32/60] Rendering invoice 1032
34- [33/60] Rendering invoice 1033
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
""",
                    },
                },
                "bedrock": {
                    "toolResult": {
                        "toolUseId": "call_back",
                        "content": [
                            {
                                "text": """\
## bash(command: make invoices), 1 round ago
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
33- [32/60] Rendering invoice 1032
34- [33/60] Rendering invoice 1033
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
"""
                            }
                        ],
                    }
                },
                "interactions": {
                    "type": "function_result",
                    "call_id": "call_back",
                    "name": "grep_history",
                    "result": """\
## bash(command: make invoices), 1 round ago
31: error: invoice 1030 has no currency
32- [31/60] Rendering invoice 1031
33- [32/60] Rendering invoice 1032
34- [33/60] Rendering invoice 1033
  -> read_history(ref=REF1, line=26, lines=30)
[No more hits.]\
""",
                    "is_error": False,
                },
            }
        )[dialect.name]
    )


def test_a_read_as_a_tool_result(engine, dialect):
    """Of an image, where the format can hold one."""
    chat, refs = folded_chat(engine, dialect, SCREENSHOT if dialect.has_images else READ)
    assert (
        answer(chat, dialect, "read_history", ref=refs[0], lines=1)
        == snapshot(
            {
                "openai": {
                    "role": "tool",
                    "tool_call_id": "call_back",
                    "content": '''\
[read_file(path: shop/invoice.py): lines 1-1 of 18]
"""Invoice totals."""
[More: read_history(ref=REF1, line=2, lines=1)]\
''',
                },
                "responses": {
                    "type": "function_call_output",
                    "call_id": "call_back",
                    "output": [
                        {
                            "type": "input_text",
                            "text": """\
[screenshot(url: /invoices/1030): lines 1-1 of 1]
[image/png, attached]
The invoice page.
[End.]\
""",
                        },
                        {
                            "type": "input_image",
                            "image_url": "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAjAAAAGkCAIAAACgjIjw",
                            "detail": "auto",
                        },
                    ],
                },
                "anthropic": {
                    "type": "tool_result",
                    "tool_use_id": "call_back",
                    "content": [
                        {
                            "type": "text",
                            "text": """\
[screenshot(url: /invoices/1030): lines 1-1 of 1]
[image/png, attached]
The invoice page.
[End.]\
""",
                        },
                        {
                            "type": "image",
                            "source": {
                                "type": "base64",
                                "media_type": "image/png",
                                "data": "iVBORw0KGgoAAAANSUhEUgAAAjAAAAGkCAIAAACgjIjw",
                            },
                        },
                    ],
                    "is_error": False,
                },
                "gemini": {
                    "functionResponse": {
                        "name": "read_history",
                        "response": {
                            "output": """\
[screenshot(url: /invoices/1030): lines 1-1 of 6]
[image/png, attached]
{
[More: read_history(ref=REF1, line=2, lines=1)]\
"""
                        },
                        "id": "call_back",
                        "parts": [
                            {
                                "inlineData": {
                                    "mimeType": "image/png",
                                    "data": "iVBORw0KGgoAAAANSUhEUgAAAjAAAAGkCAIAAACgjIjw",
                                }
                            }
                        ],
                    }
                },
                "ai-sdk": {
                    "type": "tool-result",
                    "toolCallId": "call_back",
                    "toolName": "read_history",
                    "output": {
                        "type": "content",
                        "value": [
                            {
                                "type": "text",
                                "text": """\
[screenshot(url: /invoices/1030): lines 1-1 of 1]
[image/png, attached]
The invoice page.
[End.]\
""",
                            },
                            {
                                "type": "file",
                                "mediaType": "image/png",
                                "data": {"type": "data", "data": "iVBORw0KGgoAAAANSUhEUgAAAjAAAAGkCAIAAACgjIjw"},
                            },
                        ],
                    },
                },
                "bedrock": {
                    "toolResult": {
                        "toolUseId": "call_back",
                        "content": [
                            {
                                "text": """\
[screenshot(url: /invoices/1030): lines 1-1 of 1]
[image/png, attached]
The invoice page.
[End.]\
"""
                            },
                            {
                                "image": {
                                    "format": "png",
                                    "source": {"bytes": "b64decode(iVBORw0KGgoAAAANSUhEUgAAAjAAAAGkCAIAAACgjIjw)"},
                                }
                            },
                        ],
                    }
                },
                "interactions": {
                    "type": "function_result",
                    "call_id": "call_back",
                    "name": "read_history",
                    "result": [
                        {
                            "type": "text",
                            "text": """\
[screenshot(url: /invoices/1030): lines 1-1 of 1]
[image/png, attached]
The invoice page.
[End.]\
""",
                        },
                        {
                            "type": "image",
                            "mime_type": "image/png",
                            "data": "iVBORw0KGgoAAAANSUhEUgAAAjAAAAGkCAIAAACgjIjw",
                        },
                    ],
                    "is_error": False,
                },
            }
        )[dialect.name]
    )


def test_an_unknown_ref_as_a_tool_result(chat, dialect):
    assert (
        answer(chat, dialect, "read_history", ref="r" + "1" * 18)
        == snapshot(
            {
                "openai": {
                    "role": "tool",
                    "tool_call_id": "call_back",
                    "content": "Error: Unknown ref 'REF1'. Copy it exactly from a placeholder or a grep_history hit.",
                },
                "responses": {
                    "type": "function_call_output",
                    "call_id": "call_back",
                    "output": "Error: Unknown ref 'REF1'. Copy it exactly from a placeholder or a grep_history hit.",
                },
                "anthropic": {
                    "type": "tool_result",
                    "tool_use_id": "call_back",
                    "content": "Error: Unknown ref 'REF1'. Copy it exactly from a placeholder or a grep_history hit.",
                    "is_error": True,
                },
                "gemini": {
                    "functionResponse": {
                        "name": "read_history",
                        "response": {
                            "error": "Error: Unknown ref 'REF1'. Copy it exactly from a placeholder or a grep_history hit."
                        },
                        "id": "call_back",
                    }
                },
                "ai-sdk": {
                    "type": "tool-result",
                    "toolCallId": "call_back",
                    "toolName": "read_history",
                    "output": {
                        "type": "error-text",
                        "value": "Error: Unknown ref 'REF1'. Copy it exactly from a placeholder or a grep_history hit.",
                    },
                },
                "bedrock": {
                    "toolResult": {
                        "toolUseId": "call_back",
                        "content": [
                            {
                                "text": "Error: Unknown ref 'REF1'. Copy it exactly from a placeholder or a grep_history hit."
                            }
                        ],
                        "status": "error",
                    }
                },
                "interactions": {
                    "type": "function_result",
                    "call_id": "call_back",
                    "name": "read_history",
                    "result": "Error: Unknown ref 'REF1'. Copy it exactly from a placeholder or a grep_history hit.",
                    "is_error": True,
                },
            }
        )[dialect.name]
    )
