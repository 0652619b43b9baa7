"""The output of `mcpman init wordpress`, used through the command line."""

import json
import struct
import zlib
from pathlib import Path
from typing import Any

from .process import Argument, Environment, run_command
from .wordpress import WordPress

PUBLIC_TOOLS = [
    "search",
    "fetch",
    "search_posts",
    "get_post",
    "search_pages",
    "get_page",
    "search_terms",
    "search_media",
    "search_comments",
]


class GeneratedConfig:
    """The configuration that `init wordpress` generates with `flags`. Tool calls use the site's credential."""

    def __init__(
        self, directory: Path, wordpress: WordPress, *flags: str, url: str | None = None, env: Environment | None = None
    ) -> None:
        self.file, self.env = directory / "site.toml", wordpress.env
        self.file.unlink(missing_ok=True)
        command = ["init", "wordpress", url or wordpress.url, *flags]
        self.init_output = capture_mcpman_output(*command, "--output", self.file, env=env, status=0)

    def append_toml(self, text: str) -> None:
        self.file.write_text(f"{self.file.read_text()}\n{text}\n")

    def switch_user(self, wordpress: WordPress, role: str) -> int:
        """Makes the calls act as a new user with that role, and returns the user's ID."""
        user_id, password = wordpress.add_user(role, role, "password"), wordpress.add_application_password(role)
        self.env |= {"STDT_REST_USERNAME": role, "STDT_REST_APPLICATION_PASSWORD": password}
        return user_id

    def read_service_config(self) -> str:
        """Returns the configuration for a daemon in the package's layout."""
        return self.file.read_text().replace("# state_dir", "state_dir")

    def run_mcpman(self, *arguments: str, status: int = 0) -> str:
        return run_command("mcpman", *arguments, "--config", self.file, "--json", env=self.env, status=status)

    def list_tool_names(self) -> list[str]:
        return [tool["name"] for tool in json.loads(self.run_mcpman("tools"))["tools"]]

    def call_for_text(self, tool: str, status: int = 0, /, **arguments: object) -> str:
        pairs = [
            f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in arguments.items()
        ]
        return str(json.loads(self.run_mcpman("call", "--yes", tool, *pairs, status=status))["content"][0]["text"])

    def call_tool(self, tool: str, /, **arguments: object) -> Any:
        return json.loads(self.call_for_text(tool, **arguments))

    def call_for_ids(self, tool: str, /, **arguments: object) -> list[int]:
        return [item["id"] for item in self.call_tool(tool, **arguments)["items"]]

    def undo_changes(self, *results: dict[str, Any]) -> None:
        """Undoes the changes that gave `results`, last first."""
        for result in reversed(results):
            text = self.call_for_text("undo_change", id=result["change_id"])
            assert '"error"' not in text and '"warnings"' not in text, text

    def call_for_error(self, tool: str, /, **arguments: object) -> str:
        return self.call_for_text(tool, 1, **arguments)


def capture_mcpman_output(*arguments: Argument, env: Environment | None = None, status: int = 1) -> str:
    return run_command("sh", "-c", 'mcpman "$@" 2>&1 </dev/null', "sh", *arguments, env=env, status=status)


def format_paragraph(html: str) -> str:
    return f"<!-- wp:paragraph -->\n<p>{html}</p>\n<!-- /wp:paragraph -->"


def build_text_edit(find: str, replace: str) -> list[dict[str, str]]:
    return [{"op": "replace_text", "find": find, "replace": replace}]


def build_png() -> bytes:
    """Returns an image of one pixel."""

    def encode_chunk(chunk: bytes) -> bytes:
        return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))

    chunks = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(b"\0\0"), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(encode_chunk, chunks))
