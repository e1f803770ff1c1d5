"""Each host in a throwaway home, with an empty environment and a dummy key, and the user's part in trusting it."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.real_hosts.model import Call


def installed(pattern):
    return str(sorted(Path(os.environ["REAL_HOSTS_DIR"], "node_modules").glob(pattern))[0])


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


class Host:
    name = prefix = ""

    def __init__(self, folder, model):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use `python -m tests.real_hosts`."
        self.model, self.home, self.project = model, folder / "home", folder / "my project"
        for each in (self.home / "tmp", self.project):
            each.mkdir(parents=True)
        path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        self.env = {"HOME": str(self.home), "TMPDIR": str(self.home / "tmp"), "PATH": path, "LANG": "C.UTF-8"}
        self.start("git", "init", "-q")
        self.configure()

    def start(self, *command, check=True):
        done = subprocess.run(
            command,
            env=self.env,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert not (check and done.returncode), done.stdout[-2000:] + done.stderr[-2000:]
        return done

    def ours(self, *arguments, check=True):
        return self.start(sys.executable, "-m", "mcp_context", *arguments, check=check)

    def install(self, *options):
        self.ours("install", self.name, *options)
        self.trust()

    def trust(self):
        """What the user answers when the host asks."""

    def run(self, script, *options, prompt="go"):
        """Returns the last request."""
        self.model.play(script)
        done = self.start(*self.command(prompt, *options))
        if self.model.failure:
            raise self.model.failure
        assert self.model.finished, done.stdout[-2000:] + done.stderr[-2000:]
        return self.model.requests[-1]

    def retrieve(self, tool, **arguments):
        return Call(self.prefix + tool, arguments)


class ClaudeCode(Host):
    name, prefix = "claude-code", "mcp__plugin_mcp-context_history__"

    def configure(self):
        off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
        self.env |= dict.fromkeys((*off, "DISABLE_AUTOUPDATER"), "1")
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "dummy"}

    def trust(self):
        write(self.home / ".claude.json", {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}})

    def command(self, prompt, *options):
        allowed = ["--permission-mode", "default", "--allowedTools", f"Bash,Read,Agent,mcp__other,{self.prefix[:-2]}"]
        return [installed("@anthropic-ai/claude-code-*/claude"), *allowed, *options, "-p", prompt]

    def add_server(self, command):
        write(self.project / ".mcp.json", {"mcpServers": {"other": {"command": command[0], "args": command[1:]}}})
        return Call("mcp__other__report", {})

    def shell(self, command, **more):
        return Call("Bash", {"command": command}, **more)

    def read(self, path):
        return Call("Read", {"file_path": str(path)})


class Opencode(Host):
    name, prefix = "opencode", "mcp-context_"

    def configure(self, package="openai-compatible", model="scripted", **more):
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
        self.env |= {f"OPENCODE_DISABLE_{each}": "1" for each in off} | {"npm_config_offline": "true"}
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        models = {model: {"limit": {"context": 200_000, "output": 8000}}}
        provider = {"npm": f"@ai-sdk/{package}", "options": options, "models": models}
        settings = {"provider": {"mock": provider}, "model": f"mock/{model}", "share": "disabled"}
        write(self.home / ".config/opencode/opencode.json", settings | more)

    def command(self, prompt, *options):
        return [installed("opencode-linux-*/bin/opencode"), "run", *options, prompt]

    def add_server(self, command):
        self.configure(mcp={"other": {"type": "local", "command": command}})
        return Call("other_report", {})

    def shell(self, command, **more):
        return Call("bash", {"command": command, "description": "A step"}, **more)

    def read(self, path):
        return Call("read", {"filePath": str(path)})


class Gemini(Host):
    name, prefix = "gemini", "mcp_mcp-context_"

    def configure(self):
        self.env |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False},
            "tools": {"allowed": ["run_shell_command", "mcp_other_*", f"{self.prefix}*"]},
        }
        write(self.home / ".gemini/settings.json", settings)

    def trust(self):
        write(self.home / ".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})

    def command(self, prompt, *options):
        return [
            "node",
            installed("@google/gemini-cli/bundle/gemini.js"),
            "-m",
            "gemini-2.5-pro",
            *options,
            "-p",
            prompt,
        ]

    def add_server(self, command):
        path = self.home / ".gemini/settings.json"
        write(
            path, json.loads(path.read_text()) | {"mcpServers": {"other": {"command": command[0], "args": command[1:]}}}
        )
        return Call("mcp_other_report", {})

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def read(self, path):
        return Call("read_file", {"file_path": str(path)})


CODEX_SETTINGS = """\
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = {{ apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false, daemon_updates = false }}

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[projects."{project}"]
trust_level = "trusted"
"""


class Codex(Host):
    """With a model that calls its tools directly."""

    name, slug = "codex", "gpt-5.5"

    def configure(self):
        self.program = installed("@openai/codex-*/vendor/*/bin/codex")
        self.settings = self.home / ".codex/config.toml"
        self.env |= {"MOCK_KEY": "dummy"}
        write(self.settings, CODEX_SETTINGS.format(url=self.model.url, project=self.project))

    def trust(self):
        """The calls behind Codex's /hooks screen."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([self.program, "app-server"], env=self.env, cwd=self.project, **pipes) as server:

            def ask(method, params):
                print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
                return next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == method)["result"]

            ask("initialize", {"clientInfo": {"name": "user", "version": "1"}})
            hooks = ask("hooks/list", {"cwds": [str(self.project)]})["data"][0]["hooks"]
            state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}
            ask("config/batchWrite", {"edits": [{"keyPath": "hooks.state", "value": state, "mergeStrategy": "upsert"}]})

    def command(self, prompt, *options):
        return [self.program, "exec", "-m", self.slug, *options, prompt]

    def add_server(self, command):
        self.start(self.program, "mcp", "add", "other", "--", *command)
        return self.call("report", {}, "mcp__other")

    def shell(self, command, max_output_tokens=64_000):
        """The limit is the one that our hook advises at the start of a session."""
        return self.call("exec_command", {"cmd": command, "max_output_tokens": max_output_tokens})

    def read(self, path):
        return self.shell(f"cat {path.name}")

    def retrieve(self, tool, **arguments):
        return self.call(tool, arguments, "mcp__mcp_context")

    def call(self, tool, arguments, namespace=None):
        return Call(tool, arguments, namespace)


class CodexCodeMode(Codex):
    """With a model that calls its tools from JavaScript."""

    slug = "gpt-6.2-sol"

    def call(self, tool, arguments, namespace=None):
        name = f"{namespace}__{tool}" if namespace else tool
        return Call(
            "exec", f"const r = await tools.{name}({json.dumps(arguments)}); text(r.output ?? r.content[0].text)"
        )
