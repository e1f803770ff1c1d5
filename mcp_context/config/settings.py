"""The options of every command. Each is also an `MCP_CONTEXT_*` variable, and the command line wins."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from mcp_context.api import limits
from mcp_context.errors import InputError

if TYPE_CHECKING:
    from mcp_context.engine import Engine
    from mcp_context.store.store import Store

Transport = Literal["stdio", "sse", "http"]
ToolSet = Literal["all", "host", "model"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MCP_CONTEXT_", env_ignore_empty=True)

    store: str | None = Field(default=None, repr=False)
    """A SQLite path, `:memory:` or a `postgresql://` URL. By default, a file in the user's data folder."""
    namespace: str = Field(default="default", min_length=1, max_length=limits.NAME_CHARS)
    search_all: bool = False
    keep_rounds: int = Field(default=7, ge=0)
    summary_attempts: int = Field(default=3, ge=1)
    hint: str | None = None
    mirror: Path | None = None

    transport: Transport = "stdio"
    tools: ToolSet = "all"
    hooks: bool = False
    """Add the tool that the hooks of coding agents call."""
    repository: bool = False
    """In place of `namespace` and `search_all`: the repository that holds the working directory, searched whole."""
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    token: SecretStr | None = None
    """The bearer token for `namespace`."""
    tokens: SecretStr | None = None
    """More bearer tokens, as `namespace=token` with commas between them."""
    no_auth: bool = False
    allowed_hosts: str = ""
    """Names by which clients reach the server, with commas between them, besides loopback and `host`."""
    allowed_origins: str = ""
    """Web origins that may call the server, with commas between them, besides loopback."""

    def model_post_init(self, _: Any) -> None:
        if self.repository:
            from mcp_context.config.repository import namespace_of

            self.namespace, self.search_all = namespace_of(Path.cwd()), True

    @classmethod
    def load(cls, **given: Any) -> Self:
        """The options that are not None, over the environment, over the defaults.

        Raises:
            InputError: A value cannot be used.
        """
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            name = str(error["loc"][0])
            raise InputError(f"--{name.replace('_', '-')} or MCP_CONTEXT_{name.upper()}: {error['msg']}.") from None

    def engine(self, store: "Store | None" = None, *, namespace: str | None = None, shared: bool = False) -> "Engine":
        """An engine with these settings. It opens, and later closes, a store of its own unless it is given one."""
        from mcp_context.engine import Engine

        return Engine(
            self.store if store is None else store,
            namespace=namespace or self.namespace,
            search_all=self.search_all,
            keep_rounds=self.keep_rounds,
            summary_attempts=self.summary_attempts,
            hint=self.hint,
            mirror=self.mirror,
            shared=shared,
        )
