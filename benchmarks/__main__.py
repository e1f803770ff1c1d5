"""Savings and speed beside the peers, on any folder of transcripts. Needs the `bench` extra and ripgrep."""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import corpus

PARTS = ["replays", "growth", "wire", "features", "edges", "hooks", "search"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("transcripts", type=Path, help="a folder of message arrays, or of Claude Code or Codex logs")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth transcript, for a quick run")
options = parser.parse_args()

transcripts = corpus.load(options.transcripts)[:: options.every]
# These two start processes of their own, and also run alone.
programs = {"hooks": ["benchmarks.hooks"], "search": ["benchmarks.search", str(options.transcripts)]}
with tempfile.TemporaryDirectory() as folder:
    for part in options.only:
        if part in programs:
            print(f"\n### {part.capitalize()}\n", flush=True)
            subprocess.run([sys.executable, "-m", *programs[part]], check=True)
        else:
            importlib.import_module(f"benchmarks.{part}").run(transcripts, Path(folder))
