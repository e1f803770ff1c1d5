"""Runs the real hosts against a scripted model: `python -m tests.real_hosts [pytest options]`.

Needs Linux, npm, unshare and ip. It installs its own copies of the hosts, and runs them where only loopback exists.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

VERSIONS = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@google/gemini-cli": "0.72.0",
    "@openai/codex": "0.177.4",
    "opencode-ai": "1.19.5",
}


def main():
    folder = Path(os.environ.get("REAL_HOSTS_DIR") or Path(tempfile.gettempdir(), f"mcp-context-hosts-{os.getuid()}"))
    folder.mkdir(mode=0o700, exist_ok=True)
    packages = [f"{name}@{version}" for name, version in VERSIONS.items()]
    manifest = folder / "package.json"  # npm writes it once all are installed
    if not manifest.exists() or json.loads(manifest.read_text()).get("dependencies") != VERSIONS:
        subprocess.run(
            ["npm", "install", "--ignore-scripts", "--save-exact", "--prefix", folder, *packages], check=True
        )
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    tests = [sys.executable, "-m", "pytest", "-o", "python_files=check_*.py", Path(__file__).parent, *sys.argv[1:]]
    command = [*isolated, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *tests]
    return subprocess.run(command, env=os.environ | {"REAL_HOSTS_DIR": str(folder.resolve())}).returncode


if __name__ == "__main__":
    sys.exit(main())
