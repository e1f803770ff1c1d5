"""Timing calls, and printing figures as Markdown."""

import time
from typing import NamedTuple


class Took(NamedTuple):
    """Milliseconds. CPU time leaves out the wait for the disk, and holds up better beside other work."""

    elapsed: float
    cpu: float


def timed(call, *arguments, **options):
    """Milliseconds, and what the call returned."""
    start = time.perf_counter()
    outcome = call(*arguments, **options)
    return 1000 * (time.perf_counter() - start), outcome


def clocked(call, *arguments, **options):
    """As `timed`, by both clocks."""
    start = time.process_time()
    elapsed, outcome = timed(call, *arguments, **options)
    return Took(elapsed, 1000 * (time.process_time() - start)), outcome


async def timed_async(awaitable):
    start = time.perf_counter()
    outcome = await awaitable
    return 1000 * (time.perf_counter() - start), outcome


def show(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
