"""Chat Completions histories for the client's tests."""

from tests.client.provider import TASK, log_page


def round_of(page, lines=60, remark=None):
    call = {"id": f"c{page}", "type": "function", "function": {"name": "read_log", "arguments": f'{{"page": {page}}}'}}
    return [
        {"role": "assistant", "content": remark, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{page}", "content": log_page(page, lines)},
    ]


def history(rounds, **shape):
    later = [message for page in range(1, rounds + 1) for message in round_of(page, **shape)]
    return [{"role": "user", "content": TASK}, *later]


def talkative(rounds):
    """About 1,000 tokens a round, none of which can be pruned."""
    return history(rounds, lines=1, remark=log_page(99, 80))


PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def with_image():
    """In Anthropic's format, since Chat Completions takes no image in a result."""
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    messages = [{"role": "user", "content": TASK}]
    for id, content in [("a", [{"type": "text", "text": log_page(1)}, image]), ("b", "ok")]:
        messages.append({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "look", "input": {}}]})
        messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": content}]})
    return messages
