#!/usr/bin/env python3
"""Set up .venv with what a job needs, and run the job. Needs only Python 3.11 or later.

python dev.py demo          fold an example conversation through the real server, and get a fact back
python dev.py test [ARGS]   run the tests; ARGS go to pytest
python dev.py lint          check the style and format of all code, and the source's types and layers

The versions come from constraints.txt. The command at its top refreshes it; add --upgrade for newer releases.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
LOCK = ROOT / "constraints.txt"
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LINT_IMPORTS = str(PYTHON.with_stem("lint-imports"))

# For each job: what to install, and the commands to run.
JOBS = {
    "demo": (".", [["examples/demo.py"]]),
    "test": (".[test]", [["-m", "pytest", "-n", "auto", "--dist", "worksteal"]]),
    "lint": (
        ".[test,lint]",
        [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"], [LINT_IMPORTS, "--no-cache"]],
    ),
}


def install(requirement: str) -> None:
    declared = (ROOT / "pyproject.toml").read_bytes() + LOCK.read_bytes()
    digest = hashlib.sha256(declared + requirement.encode()).hexdigest()
    done = VENV / f"installed-{digest[:16]}"
    if not done.exists():
        print(f"Installing {requirement} into .venv ...", file=sys.stderr, flush=True)
        if not PYTHON.exists():
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        run(
            [
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
                "-c",
                LOCK.name,
                "--editable",
                requirement,
            ]
        )
        done.touch()


def run(arguments: list[str]) -> None:
    if status := subprocess.call([PYTHON, *arguments], cwd=ROOT):
        sys.exit(status)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("mcp-context needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    requirement, commands = JOBS[sys.argv[1]]
    install(requirement)
    for command in commands:
        run(command + sys.argv[2:])
