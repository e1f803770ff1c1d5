"""Tokens per request, as an SVG element. It holds numbers and our own words, never a conversation's text."""

from itertools import count
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_context.savings.report import Report

_WIDTH, _HEIGHT = 960, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 16, 16, 44


def chart(report: "Report") -> str:
    requests = report.requests
    token_step = round_step(max(way.peak for way in report.ways) / 5)
    ceiling = token_step * (max(way.peak for way in report.ways) // token_step + 1)

    def x(request: float) -> float:
        return round(_LEFT + (_WIDTH - _LEFT - _RIGHT) * (request - 1) / max(requests - 1, 1), 1)

    def y(tokens: float) -> float:
        return round(_TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - tokens / ceiling), 1)

    shapes = []
    for tokens in range(0, ceiling + 1, token_step):
        label = f"{tokens / 1000:g}k" if tokens >= 1000 else str(tokens)
        shapes.append(f'<path class="grid" d="M{_LEFT} {y(tokens)}H{_WIDTH - _RIGHT}"/>')
        shapes.append(f'<text x="{_LEFT - 8}" y="{y(tokens) + 4}" text-anchor="end">{label}</text>')
    request_step = round_step(requests / 10)
    for request in sorted({1, *range(request_step, requests + 1, request_step)}):
        shapes.append(f'<text x="{x(request)}" y="{y(0) + 18}" text-anchor="middle">{request}</text>')
    shapes.append(f'<text x="{x((requests + 1) / 2)}" y="{_HEIGHT - 4}" text-anchor="middle">request</text>')
    for request in report.restarts:
        shapes.append(
            f'<path class="restart" d="M{x(request - 0.5)} {_TOP}V{y(0)}">'
            "<title>The host compacted or rewound its history</title></path>"
        )
    for way in report.ways:
        points = " ".join(f"{x(request)},{y(tokens)}" for request, tokens in enumerate(way.tokens, 1))
        shapes.append(f'<polyline class="line {way.key}" points="{points}"/>')
    radius = 5 if len(report.steps) <= 20 else 3
    for step in report.steps:
        shapes.append(
            f'<a href="#request-{step.request}"><circle class="{"fold" if step.folded else "cut"}" r="{radius}" '
            f'cx="{x(step.request)}" cy="{y(report.ours.tokens[step.request - 1])}">'
            f"<title>{step.summary}</title></circle></a>"
        )
    opening = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="group" aria-label="Tokens per request">'
    return "\n".join([opening, *shapes, "</svg>"])


def round_step(least: float) -> int:
    """The first of 1, 2, 5, 10, 20… that is at least so much."""
    return next(step for power in count() for digit in (1, 2, 5) if (step := digit * int(10**power)) >= least)
