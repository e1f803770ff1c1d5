"""Log lines, spans and counters. They hold sizes and names, never content, and go nowhere unless the app says where."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import metrics, trace

from mcp_context.replies import FitReply, Reply

logger = logging.getLogger("mcp_context.client")
_tracer = trace.get_tracer("mcp_context")
_meter = metrics.get_meter("mcp_context")
_requests = _meter.create_counter("mcp_context.requests", "{request}", "Requests that were fitted, by action.")
_tokens_before = _meter.create_counter("mcp_context.tokens_before", "{token}", "What they would have held without us.")
_tokens_after = _meter.create_counter("mcp_context.tokens_after", "{token}", "What they held.")
_overflows = _meter.create_counter("mcp_context.overflows", "{request}", "Requests that were too large.")
_failures = _meter.create_counter("mcp_context.failures", "{request}", "Requests that went on without the engine.")


@contextmanager
def span_of(tool: str, conversation: str) -> Iterator[trace.Span]:
    """Not made current, because it stays open across a generator's steps."""
    span = _tracer.start_span(f"mcp_context.{tool}", attributes={"gen_ai.conversation.id": conversation})
    try:
        yield span
    except Exception as error:
        span.set_status(trace.StatusCode.ERROR)
        span.set_attribute("error.type", type(error).__name__)  # its text may quote a message
        raise
    finally:
        span.end()


def report(span: trace.Span, tool: str, reply: Reply) -> None:
    row, action = reply.ledger, reply.action if isinstance(reply, FitReply) else "send"
    labels: dict[str, str | int] = {"mcp_context.action": action, "mcp_context.shadow": bool(row and row["shadow"])}
    if row and row["model"]:
        labels["gen_ai.request.model"] = row["model"]
    before, after = (row["tokens_before"], row["tokens_after"]) if row else (0, 0)
    sizes = {"tokens_before": before, "tokens_after": after, "taken_out": len(reply.refs)}
    span.set_attributes(labels | {f"mcp_context.{name}": size for name, size in sizes.items()})
    _requests.add(1, labels)
    _tokens_before.add(before, labels)
    _tokens_after.add(after, labels)
    overflow = isinstance(reply, FitReply) and reply.overflow
    if overflow:
        _overflows.add(1, labels)
    if overflow or reply.refs or reply.first_changed is not None or action != "send":
        logger.info(
            "%s of %r%s: %d taken out, %d tokens in place of %d; next: %s",
            *(tool, reply.conversation, " after an overflow" if overflow else ""),
            *(len(reply.refs), reply.tokens_after, reply.tokens_before, action),
        )


def report_failure(conversation: str, error: Exception, *, expected: bool) -> None:
    _failures.add(1, {"error.type": type(error).__name__})
    logger.error("%r goes on without shrinking: %s", conversation, error, exc_info=None if expected else error)
