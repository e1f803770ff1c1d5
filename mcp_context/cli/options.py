"""The options that several commands share. Typer reads their variables, since `Settings` is slow to import."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mcp_context.formats import FORMATS

StoreOption = Annotated[
    str | None,
    Option(
        "--store",
        envvar="MCP_CONTEXT_STORE",
        metavar="PATH|URL",
        help="A SQLite file or a postgresql:// URL. By default, a file in your data folder.",
    ),
]
NamespaceOption = Annotated[
    str | None,
    Option(
        "--namespace",
        envvar="MCP_CONTEXT_NAMESPACE",
        metavar="NAME",
        help="Only this namespace. By default, this repository's and `default`.",
    ),
]
MirrorOption = Annotated[
    Path | None,
    Option("--mirror", envvar="MCP_CONTEXT_MIRROR", metavar="DIR", help="The folder given to `serve --mirror`."),
]
FormatOption = Annotated[
    str | None, Option("--format", metavar="NAME", help=f"One of {', '.join(FORMATS)}. By default, detected.")
]
AllOption = Annotated[bool, Option("--all", "-a", help="Every namespace in the store.")]
JsonOption = Annotated[bool, Option("--json", help="Answer in JSON.")]
