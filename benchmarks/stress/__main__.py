"""python -m benchmarks.stress RUN [--postgres]. A run prints its figures, or fails at the first broken promise."""

import argparse
import json
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from benchmarks.stress.postgres import postgres

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", choices=["kills", "writers", "replicas", "stalls", "deletion", "sizes", "memory", "turns"]
    )
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL, and use it in place of SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.postgres:
            location = stack.enter_context(postgres()).url
        else:
            location = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "history.db"))
        print(json.dumps(import_module(f"benchmarks.stress.{options.run}").run(location), indent=1))
