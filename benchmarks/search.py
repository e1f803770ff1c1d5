"""Search of a large namespace beside ripgrep on its export, and the disk that conversations take.

    python -m benchmarks.search TRANSCRIPTS [--megabytes 1000] [--keep FOLDER]

The namespace is many copies of the transcripts. Each copy has other digits and a tag in every long text, so nothing is
stored once for two copies. Its words stay the same, so they are more common than in real history.
"""

import argparse
import itertools
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import arrays_in
from mcp_context import Engine, jsontext
from mcp_context.search import index
from mcp_context.search.pattern import Pattern
from mcp_context.search.reach import Reach
from mcp_context.search.search import search
from mcp_context.store.export import export_lines
from mcp_context.store.store import Store

NAMESPACE = "default"
PLANTED = [
    "raise retry_after_checkpoint_stall()",
    "commit 9f3c7be1d04a55e2",
    "connection was reset during the final checkpoint",
    "job 4471-0093-5528-7716-3302",
    "gate Zq42x",
]
PLANTINGS = 20
# A pattern, and whether it is a literal. None holds a character that JSON escapes, or ripgrep would not find it.
SEARCHES = {
    "rare name": ("retry_after_checkpoint_stall", True),
    "rare hash": ("9f3c7be1d04a55e2", True),
    "rare phrase of common words": ("connection was reset during the final checkpoint", True),
    "regex with rare words": ("retry_after_[a-z]+_stall|9f3c7be1[0-9a-f]{8}", False),
    "unindexable regex": ("([0-9]{4}-){4}[0-9]{4}", False),
    "unindexable regex with two rare letters": ("e Zq[0-9]{2}x", False),
}
_LONG_CHARS = 400


def varied(value, digits, tag):
    if isinstance(value, dict):
        return {key: varied(item, digits, tag) for key, item in value.items()}
    if isinstance(value, list):
        return [varied(item, digits, tag) for item in value]
    if isinstance(value, str) and len(value) >= _LONG_CHARS and " " in value and not value.startswith("{"):
        return f"{value.encode(errors='surrogatepass').translate(digits).decode(errors='surrogatepass')}\n{tag}"
    return value


def build(engine, arrays, size):
    """Until the originals, without what an export adds to them, have `size` bytes."""
    chance, stored, planted = random.Random(0), 0, 0
    for number, messages in enumerate(itertools.cycle(arrays)):
        name, digits = f"copy{number}", bytes.maketrans(b"123456789", bytes(chance.sample(b"123456789", 9)))
        engine.archive_messages(varied(messages, digits, f"{chance.getrandbits(48):x}"), conversation=name)
        stored += engine.store.existing(NAMESPACE, name).size
        if stored * PLANTINGS > planted * size and planted < PLANTINGS:
            engine.archive_output("\n".join(PLANTED), conversation=name, tool="bash")
            planted += 1
        if stored >= size:
            break
    index.update(engine.store, NAMESPACE)


def export(store: Store, path):
    with path.open("w", encoding="utf-8") as file:
        for conversation in store.conversations(NAMESPACE):
            file.writelines(export_lines(store, conversation))


def compare(engine, location, exported, pattern, literal, repeats):
    """Median seconds of each way to search. All must find the same originals."""
    flags = ["-F"] * literal
    # ripgrep's best case: with smart case, as we search, it is slower.
    ripgrep = ["rg", "--no-config", "--no-line-number", "--case-sensitive", *flags, pattern, exported]
    command = [shutil.which("mcp-context", path=Path(sys.executable).parent) or "mcp-context", "grep", *flags, pattern]
    command += ["--store", location, "--namespace", NAMESPACE, "--json"]

    def refs_from(command):
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        return {re.search(rb'"ref": ?"(r\d+)"', line)[1].decode() for line in lines}

    def in_process():
        return {hit.record.ref for hit in search(Reach(engine.store, NAMESPACE), Pattern(pattern, literal=literal))}

    ways = {"ripgrep": lambda: refs_from(ripgrep), "engine": in_process, "command": lambda: refs_from(command)}
    expected, seconds = ways["ripgrep"](), {name: [] for name in ways}
    for _, (name, way) in itertools.product(range(repeats), ways.items()):
        start = time.perf_counter()
        found = way()
        seconds[name].append(time.perf_counter() - start)
        assert found == expected, f"{name} and ripgrep differ on {pattern!r}: {found ^ expected}"
    return len(expected), {name: statistics.median(each) for name, each in seconds.items()}


def disk(arrays, folder):
    """Each conversation's JSON bytes, and what it adds to an empty store: one call a request, and then the index."""
    for number, messages in enumerate(arrays):
        path = folder / f"disk{number}.db"
        Engine(path).close()
        empty = path.stat().st_size
        with Engine(path) as engine:
            answers = [index for index, message in enumerate(messages) if message.get("role") in ("assistant", "model")]
            calls = [index for index, message in enumerate(messages) if message.get("type") == "function_call"]
            for end in sorted({*answers, *calls, len(messages)} - {0}):
                engine.fit_context(messages[:end], conversation="talk", context_window=10**6)
            index.update(engine.store, NAMESPACE)
        yield len(jsontext.to_bytes(messages)), path.stat().st_size - empty, empty
        path.unlink()


def report_disk(arrays, folder):
    sizes = list(disk(arrays, folder))
    ratios = sorted((stored / given, given) for given, stored, _ in sizes)
    over = [given for ratio, given in ratios if ratio > 1.5]
    overall = sum(stored for _, stored, _ in sizes) / sum(given for given, _, _ in sizes)
    print(
        f"Disk over JSON, {len(sizes)} conversations: {overall:.2f} in all, median {ratios[len(ratios) // 2][0]:.2f}, "
        f"worst {ratios[-1][0]:.2f} (of {ratios[-1][1]:,} bytes). {len(over)} are over 1.5, the largest of "
        f"{max(over, default=0):,} bytes. An empty store has {sizes[0][2]:,} bytes."
    )


def report_search(arrays, folder, size, repeats):
    location, exported = folder / f"namespace-{size}.db", folder / f"namespace-{size}.jsonl"
    if not exported.exists():
        location.unlink(missing_ok=True)
        with Engine(location) as engine:
            build(engine, arrays, size)
            export(engine.store, folder / "unfinished.jsonl")
        (folder / "unfinished.jsonl").rename(exported)
    with Engine(location) as engine:
        conversations = engine.store.conversations(NAMESPACE)
        sizes = [sum(each.size for each in conversations), exported.stat().st_size, location.stat().st_size]
        megabytes = dict(zip(["originals", "export", "store"], [round(each / 10**6) for each in sizes], strict=True))
        print(f"{len(conversations):,} conversations; MB: {json.dumps(megabytes)}")
        print("| Search | Originals found | ripgrep | Running engine | `mcp-context grep` |\n|---|---|---|---|---|")
        for name, (pattern, literal) in SEARCHES.items():
            count, seconds = compare(engine, location, exported, pattern, literal, repeats)
            cells = [f"{1000 * each:,.0f} ms ({each / seconds['ripgrep']:.2f}×)" for each in seconds.values()]
            print(f"| {name} | {count} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transcripts", type=Path, help="a folder of message arrays, or of hosts' logs")
    parser.add_argument("--megabytes", type=int, default=1000, help="of originals in the namespace")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="build the namespace in this folder, or use the one that is there")
    parser.add_argument("--only", choices=["search", "disk"])
    options = parser.parse_args()
    if not (arrays := list(arrays_in(options.transcripts))):
        parser.error(f"there is no conversation in {options.transcripts}")
    if options.only != "disk" and not shutil.which("rg"):
        parser.error("ripgrep (`rg`) is not installed")
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "search":
            report_disk(arrays, Path(scratch))
        if options.only != "disk":
            (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
            report_search(arrays, folder, options.megabytes * 10**6, options.repeats)


if __name__ == "__main__":
    main()
