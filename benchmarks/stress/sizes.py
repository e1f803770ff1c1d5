"""Time and memory at a usual size and at ten times that, each in a new process."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.stress import talk
from benchmarks.stress.servers import processes
from mcp_context import Engine

NEEDLE = "needle_in_the_middle"


def many_rounds(count):
    texts = [talk.output(number) for number in range(count)]
    texts[0] += f"{NEEDLE}\n"
    return texts


def one_result(size):
    half = "".join(talk.output(number, 100) for number in range(size // 12_000))
    return [f"{half}{NEEDLE}\n{half.upper()}", "done"]


def one_line(size):
    return [text.replace("\n", " ") for text in one_result(size)]


CASES = {"rounds": (many_rounds, 3000), "result": (one_result, 50 * 10**6), "line": (one_line, 10**7)}


def run(location):
    figures = {}
    for case, (_, size) in CASES.items():
        for each in (size // 10, size):
            with ProcessPoolExecutor(1, processes) as pool:
                figures[f"{case} {each:,}"] = pool.submit(_measure, location, case, each).result()
    return figures


def steps(engine, name, texts):
    """Does each operation and checks it, and yields its name."""
    messages = talk.with_results(texts)
    engine.archive_messages(messages, conversation=name)
    yield "store"
    reply = engine.fold_history(messages, conversation=name, keep_rounds=1, timing="now")
    assert len(reply.refs) == len(texts) - 1
    yield "fold"
    hits = engine.grep_history(NEEDLE, conversation=name)
    assert hits.count("read_history(") == 1 and reply.refs[0] in hits
    yield "first grep"
    assert engine.grep_history(NEEDLE, conversation=name) == hits
    yield "grep"
    assert NEEDLE in engine.read_history(reply.refs[0], offset=texts[0].index(NEEDLE)).text
    yield "read"
    cut = engine.truncate_output("".join(texts), conversation=name)
    assert cut.truncated and len(cut.text.encode()) <= 20_000
    yield "truncate"
    assert engine.original(reply.refs[0])[0].text == texts[0]


def _measure(location, case, size):
    texts = CASES[case][0](size)
    figures = {"MB given": round(sum(len(text.encode()) for text in texts) / 10**6, 1)}
    with Engine(location) as engine:
        memory, start = _peak_megabytes(), time.process_time()
        for step in steps(engine, f"{case}{size}", texts):
            figures[f"{step}, CPU ms"] = round(1000 * (time.process_time() - start))
            start = time.process_time()
    return figures | {"added peak MB": round(_peak_megabytes() - memory)}


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 10**6
