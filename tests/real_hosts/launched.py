"""The hosts as `mcp-context run` starts them, with a key or a made-up login, and a user's gateway as the upstream."""

import base64
import json
import shlex
import sys
from datetime import UTC, datetime

from tests.real_hosts import hosts
from tests.real_hosts.hosts import write
from tests.real_hosts.model import Call, Say

SECRET = "made-up-secret-8c41d7"


class Launched:
    """`through` has the options of `run`, or is None for the bare host."""

    program_name, resume, fork, bare_options = "", (), (), ()
    through = ()
    thinks = False

    def __init__(self, folder, model):
        super().__init__(folder, model)
        own = super().command("")
        self.own_words = own.index("-m") if own[0] == "node" else 1
        write(
            script := self.home / "bin" / self.program_name,
            f'#!/bin/sh\nexec {shlex.join(own[: self.own_words])} "$@"\n',
        )
        script.chmod(0o755)
        self.env["PATH"] = f"{script.parent}:{self.env['PATH']}"

    def command(self, prompt, *options):
        arguments = super().command(prompt, *options)[self.own_words :]
        if self.through is None:
            return [self.program_name, *arguments]
        return [sys.executable, "-m", "mcp_context", "run", self.program_name, *self.through, "--", *arguments]

    def start(self, *command, check=True):
        self.last = super().start(*command, check=check)
        return self.last


class Claude(Launched, hosts.ClaudeCode):
    program_name, prefix = "claude", "mcp__mcp-context__"
    resume, fork = ["--continue"], ["--continue", "--fork-session"]
    thinks = True

    def configure(self):
        super().configure()
        self.env["ANTHROPIC_API_KEY"] = SECRET
        write(self.home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": self.env.pop("ANTHROPIC_BASE_URL")}})

    def command(self, prompt, *options):
        """It is `run` that must allow the model's two tools."""
        return [word.removesuffix(f",{self.prefix[:-2]}") for word in super().command(prompt, *options)]

    def log_in(self):
        del self.env["ANTHROPIC_API_KEY"]
        scopes = ["user:inference", "user:profile"]
        login = {
            "accessToken": f"sk-ant-oat01-{SECRET}",
            "expiresAt": 2**42,
            "scopes": scopes,
            "subscriptionType": "max",
        }
        write(self.home / ".claude/.credentials.json", {"claudeAiOauth": login})

    def shell(self, command, **more):
        return super().shell(command, **{"thinking": True} | more)

    def delegating(self):
        self.model.is_aside = lambda request: "x-claude-code-agent-id" in request.headers
        task = {"description": "Look", "prompt": "Look.", "subagent_type": "general-purpose"}
        yield Call("Agent", task | {"run_in_background": False})


class Gemini(Launched, hosts.Gemini):
    program_name, resume = "gemini", ["--resume", "latest"]

    def configure(self):
        super().configure()
        self.env["GEMINI_API_KEY"] = SECRET
        self.install("--user")

    def log_in(self):
        del self.env["GEMINI_API_KEY"]
        self.env |= {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": SECRET}
        self.env["CODE_ASSIST_ENDPOINT"] = self.env.pop("GOOGLE_GEMINI_BASE_URL")
        path = self.home / ".gemini/settings.json"
        write(path, path.read_text().replace("gemini-api-key", "oauth-personal"))

    @property
    def fork(self):
        return ["--session-file", max(self.home.glob(".gemini/tmp/*/chats/session-*"), key=lambda f: f.stat().st_size)]

    def delegating(self):
        self.model.is_aside = lambda request: "complete_task" in request.tools
        self.model.aside = iter([*self.model.aside, Call("complete_task", {"result": {"response": "I looked."}})])
        yield Call("invoke_agent", {"agent_name": "generalist", "prompt": "Look."})


class CodexWithOpenAI(Launched):
    """With the built-in provider, which tries a WebSocket first."""

    program_name = "codex"

    def configure(self):
        super().configure()
        settings = self.settings.read_text().replace(
            'model_provider = "mock"', f'openai_base_url = "{self.model.url}/v1"'
        )
        write(self.settings, settings.replace("features = {", "features = { multi_agent_v2 = true,"))
        write(self.home / ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": SECRET})

    def log_in(self):
        account = {"chatgpt_plan_type": "pro", "chatgpt_account_id": "made-up"}
        claims = json.dumps({"email": "a@example.com", "exp": 2**32, "https://api.openai.com/auth": account})
        token = f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.{SECRET}"
        tokens = {"id_token": token, "access_token": token, "refresh_token": SECRET, "account_id": "made-up"}
        login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
        write(self.home / ".codex/auth.json", login)
        accounts = f'chatgpt_base_url = "http://localhost:{self.model.server_port}/backend-api"\n'
        write(self.settings, accounts + self.settings.read_text().replace("/v1", "/backend-api/codex", 1))

    @property
    def thread(self):
        return self.model.seen[0].headers["thread-id"]

    @property
    def resume(self):
        return ["resume", self.thread]

    @property
    def fork(self):
        return ["fork", self.thread]

    def delegating(self):
        self.model.is_aside = lambda request: "x-codex-parent-thread-id" in request.headers
        self.model.aside = iter([*self.model.aside, Say("I looked.")])
        yield Call("spawn_agent", {"task_name": "look", "message": "Look."}, "collaboration")
        yield Call("wait_agent", {"timeout_ms": 120_000}, "collaboration")


class Codex(CodexWithOpenAI, hosts.Codex):
    pass


class CodexCodeMode(CodexWithOpenAI, hosts.CodexCodeMode):
    pass
