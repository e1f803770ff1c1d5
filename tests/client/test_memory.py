"""The client reads only what is new, and still never sends a stale message."""

import copy
import random
from datetime import timedelta

import pytest
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

from mcp_context import Client, Engine, InputError
from mcp_context.client.plain import plain
from tests.client.histories import history, round_of
from tests.client.provider import FACT


def scribble(messages, chance):
    """One change, at any depth."""
    message = chance.choice(messages)
    if isinstance(message, BaseModel):
        message.tool_calls[0].function.arguments = f'{{"page": {chance.random()}}}'
    elif message.get("tool_calls"):
        message["tool_calls"][0]["function"]["arguments"] = f'{{"page": {chance.random()}}}'
    elif chance.random() < 0.5:
        message["name"] = str(chance.random())
    else:
        messages[messages.index(message)] = message | {"content": str(chance.random())}


@pytest.mark.parametrize("seed", range(5))
def test_whatever_the_host_changes_in_its_history_or_in_what_it_was_handed(client, seed):
    chance, chat, messages, handed = random.Random(seed), client.conversation(), history(0), []

    def send(fitted):
        assert fitted == plain(messages)
        handed[:] = fitted
        if chance.random() < 0.3:
            scribble(fitted, chance)
            fitted.append({"role": "user", "content": "A reminder."})

    for page in range(60):
        call, result = round_of(page, lines=1)
        messages += [ChatCompletionMessage(**call) if chance.random() < 0.5 else call, result | {"content": "ok"}]
        match chance.randrange(6):
            case 0:
                scribble(messages, chance)
            case 1 if handed:
                scribble(handed, chance)
            case 2:
                messages = copy.deepcopy(messages)
            case 3 if len(messages) > 5:
                del messages[-4:-2]
        del messages[1 : max(1, len(messages) - 12)]  # so few rounds that nothing folds
        before = plain(messages)
        chat.call(send, messages)
        assert plain(messages) == before


class Validated(BaseModel, validate_assignment=True, extra="allow"):
    role: str
    content: str


def test_an_object_that_gets_a_new_dict_or_an_extra_field_is_read_again(client):
    chat, message = client.conversation(), Validated(role="user", content="Hello")
    chat.call(list, [message])

    message.content = "Hi"
    assert chat.call(list, [message]) == [{"role": "user", "content": "Hi"}]
    message.name = "alice"
    assert chat.call(list, [message]) == [{"role": "user", "content": "Hi", "name": "alice"}]


def test_a_message_that_has_not_changed_is_dumped_once(client):
    dumps = []

    class Counted(BaseModel):
        role: str
        content: str

        def model_dump(self, **options):
            dumps.append(self.content)
            return super().model_dump(**options)

    chat, messages = client.conversation(), []
    for text in "abc":
        messages.append(Counted(role="user", content=text))
        chat.call(list, messages)

    assert dumps == ["a", "b", "c"]


@pytest.mark.parametrize(
    "dressed",
    [
        lambda messages: [*messages[:-1], messages[-1] | {"cache_control": {"type": "ephemeral"}}],
        lambda messages: [*messages, {"role": "user", "content": f"It is {len(messages)} o'clock."}],
        lambda messages: [messages[0], *messages[-4:]],
    ],
    ids=["moves a marker", "adds a reminder", "trims"],
)
def test_usage_is_passed_on_for_a_host_that_does_not_simply_append(dressed):
    usages = []

    class Noting(Engine):
        def fit_context(self, messages, **options):
            usages.append(options.get("usage"))
            return super().fit_context(messages, **options)

    with Noting(":memory:") as engine:
        chat = Client(engine).conversation()
        for rounds in (3, 4):
            chat.call(lambda _: {"choices": [], "usage": {"prompt_tokens": 3000}}, dressed(history(rounds)))

    assert usages == [None, {"prompt_tokens": 3000}]


@pytest.mark.parametrize("server", [None, "stdio"])
def test_an_owners_conversations_go_in_one_call(server):
    with Client(server, store=":memory:") as client:
        links = {"a": {"owner": "alice"}, "sub": {"parent": "a"}, "b": {"owner": "bob"}}
        chats = [client.conversation(id, **own) for id, own in links.items()]
        for chat in chats:
            chat.call(list, history(3))

        assert sorted(client.delete(owner="alice")) == ["a", "sub"]

        assert [FACT in chat.retrieve("grep_history", {"pattern": "it is:"}).text for chat in chats] == [0, 0, 1]


def test_retention_is_for_an_engine_in_this_process():
    now = [0.0]
    with Engine(":memory:", clock=lambda: now[0]) as engine:
        client = Client(engine)
        for id in ("old", "new"):
            now[0] += timedelta(days=40).total_seconds()
            client.conversation(id).call(list, history(1))

        assert client.delete_unused(timedelta(days=30)) == ["old"]
    with pytest.raises(InputError, match="mcp-context gc"):
        Client("stdio").delete_unused(timedelta(days=30))
