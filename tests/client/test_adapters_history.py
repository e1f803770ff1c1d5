"""An adapter translates only what is new, and never sends a message as it was before an edit."""

import copy
import random
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import messages as ai

from mcp_context import Engine
from mcp_context.adapters.history import History
from mcp_context.adapters.langchain_messages import DIALECT
from mcp_context.adapters.pydantic_ai_messages import dialect_for
from tests.client.loops import CLAUDE
from tests.client.provider import TASK, log_page
from tests.safety.frameworks import sent_by_langchain, sent_by_pydantic_ai, sent_by_the_agents_sdk

LONG = log_page(1, 900)
"""It is cut, so what the model gets of it is our copy and not the framework's object."""


class LangChain:
    dialect = DIALECT

    def prompt(self, text):
        return [HumanMessage([{"type": "text", "text": text}])]

    def round(self, page, outputs, remark=None):
        calls = [{"id": f"c{page}_{n}", "name": "read_log", "args": {"page": page}} for n in range(len(outputs))]
        results = [ToolMessage(output, tool_call_id=call["id"]) for output, call in zip(outputs, calls, strict=True)]
        return [AIMessage("On.", tool_calls=calls), *results, *(self.prompt(remark) if remark else [])]

    def edit(self, message, text):
        if isinstance(message, HumanMessage) and isinstance(message.content, list):
            message.content[0]["text"] = text
        elif getattr(message, "tool_calls", None):
            message.tool_calls[0]["args"]["page"] = text
        else:
            message.content = text


class PydanticAi:
    dialect = dialect_for("anthropic")

    def prompt(self, text):
        return [ai.ModelRequest([ai.UserPromptPart([text])])]

    def round(self, page, outputs, remark=None):
        calls = [ai.ToolCallPart("read_log", {"page": page}, f"c{page}_{n}") for n in range(len(outputs))]
        parts = [ai.ToolReturnPart("read_log", output, f"c{page}_{n}") for n, output in enumerate(outputs)]
        return [ai.ModelResponse(calls), ai.ModelRequest([*parts, *([ai.UserPromptPart(remark)] if remark else [])])]

    def edit(self, message, text):
        part = message.parts[-1]
        if isinstance(part, ai.ToolCallPart):
            part.args["page"] = text
        elif isinstance(part.content, list):
            part.content[0] = text
        else:
            part.content = text


both = pytest.mark.parametrize("framework", [LangChain(), PydanticAi()], ids=["langchain", "pydantic-ai"])


def without_times(messages):
    """A message of ours gets the time at which it was made."""
    return [
        [vars(part) | {"timestamp": None} for part in message.parts] if hasattr(message, "parts") else message
        for message in messages
    ]


@both
@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_a_kept_history_gives_what_a_new_one_would(framework, seed):
    chance, messages, kept = random.Random(seed), framework.prompt(TASK), History(framework.dialect)
    with Engine(":memory:") as engine:
        for page in range(1, 60):
            outputs = [log_page(page + n, 30) for n in range(chance.randint(1, 3))]
            messages += framework.round(page, outputs, chance.choice([None, None, "Go on."]))
            match chance.randrange(9):
                case 0:
                    framework.edit(chance.choice(messages), f"edited at {page}")
                case 1:
                    messages = copy.deepcopy(messages)
                case 2:
                    del messages[chance.randrange(max(len(messages) - 6, 1), len(messages)) :]
            new = History(framework.dialect)
            for history in (kept, new):
                history.follow(list(messages))
            assert kept.array == new.array

            fitted = engine.fit_context(new.array, conversation="c", context_window=6000, model=CLAUDE).messages
            sent = kept.restored(copy.deepcopy(fitted))
            assert without_times(sent) == without_times(new.restored(fitted))
            if chance.random() < 0.3:  # as a later middleware may
                framework.edit(chance.choice(sent), f"sent at {page}")
    assert len(sent) < len(messages)


@both
def test_only_new_messages_are_translated_in_either_direction(framework):
    read, restored, own = [], [], framework.dialect
    history = History(
        own._replace(
            pieces=lambda message: read.append(message) or own.pieces(message),
            edited=lambda message, kept: restored.append(message) or own.edited(message, kept),
        )
    )
    messages = framework.prompt(TASK) + [each for page in range(50) for each in framework.round(page, ["fine"])]
    history.follow(messages)
    history.restored(history.array)
    read.clear(), restored.clear()

    added = framework.round(50, ["fine"])
    history.follow(copy.deepcopy(messages) + added)  # as from a checkpoint

    assert history.restored(history.array) == messages + added
    assert (read, restored) == (added, [messages[-1], *added])


def test_langchain_sends_a_result_as_it_is_after_an_edit_in_place(client):
    messages = LangChain().prompt(TASK) + LangChain().round(1, [[{"type": "text", "text": f"secret\n{LONG}"}]])
    assert "secret" in str(sent_by_langchain(client, messages, conversation="c")[-1].content)

    messages[-1].content[0]["text"] = f"redacted\n{LONG}"

    sent = str(sent_by_langchain(client, messages, conversation="c")[-1].content)
    assert ("secret" in sent, "redacted" in sent, "ref=" in sent) == (False, True, True)


@dataclass
class Page:
    lines: list


@dataclass(slots=True)
class SlottedPage:
    lines: list


@pytest.mark.parametrize("kind", [Page, SlottedPage])
def test_pydantic_ai_sends_a_tools_own_object_as_it_is_after_an_edit_in_place(client, kind):
    page = kind(["secret", *LONG.splitlines()])
    messages = [*PydanticAi().prompt(TASK), *PydanticAi().round(1, [page]), ai.ModelResponse([ai.TextPart("Read.")])]
    assert "secret" in sent_by_pydantic_ai(client, messages, conversation="c")[2].content

    page.lines[0] = "redacted"

    sent = sent_by_pydantic_ai(client, messages, conversation="c")[2].content
    assert ("secret" in sent, "redacted" in sent, "ref=" in sent) == (False, True, True)


def test_the_agents_sdk_sends_a_result_as_it_is_after_an_edit_in_place(client):
    items = [
        {"role": "user", "content": TASK},
        {"type": "function_call", "call_id": "c", "name": "read_log", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": f"secret\n{LONG}"},
    ]
    assert "secret" in sent_by_the_agents_sdk(client, items)[-1]["output"]

    items[-1]["output"] = f"redacted\n{LONG}"

    assert sent_by_the_agents_sdk(client, items)[-1]["output"].startswith("redacted")


def test_an_artifact_that_refuses_to_be_compared_does_no_harm(client):
    class Frame:
        def __eq__(self, other):
            raise ValueError("The truth value of a frame is ambiguous.")

    messages = LangChain().prompt(TASK) + LangChain().round(1, [LONG])
    for _ in range(3):
        messages[-1].artifact = Frame()

        assert sent_by_langchain(client, messages, conversation="c")[-1].artifact is messages[-1].artifact
