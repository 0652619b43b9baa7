"""A real, large API: Gitea's spec is imported, searched and called."""

import base64
import json
import re
import shutil
import urllib.request
from pathlib import Path

import pytest

from support.process import Server, find_free_port, run_command

USER, PASSWORD = "tester", "a long passw0rd"
REPOSITORY_ARGUMENTS = {"owner": USER, "repo": "shop"}
APP_INI = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron]
ENABLED = false
"""
OVERRIDES = """
include = ["api.toml"]
server.url = "http://127.0.0.1:{port}/mcp"
[tools.issueListIssues]
description = "List the tickets of a project."
pinned = true
[tools.repoDelete]
enabled = false
"""


class GiteaTools:
    """A daemon with the imported tools, called in search mode."""

    def __init__(self, directory, gitea_url, token):
        self.directory, self.gitea_url, self.port = directory, gitea_url, find_free_port()
        self.env = {"MCPMAN_CONFIG": directory / "mcpman.toml", "MCPMAN_AUTH_API": token}
        self.import_spec()
        (directory / "mcpman.toml").write_text(OVERRIDES.format(port=self.port))
        self.token = run_command("mcpman", "token", "add", "assistant", "--write", env=self.env).strip()

    def import_spec(self, *flags):
        spec_url, output = f"{self.gitea_url}/swagger.v1.json", self.directory / "api.toml"
        run_command("mcpman", "init", "openapi", spec_url, "--write", "--auth", "bearer", "--output", output, *flags)

    def call(self, tool, **arguments):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}/mcp", json.dumps(message).encode(), headers)
        with urllib.request.urlopen(request) as response:
            result = json.load(response)["result"]
        assert not result["isError"], result
        return result["structuredContent"], " ".join(block["text"] for block in result["content"][1:])

    def find_tool(self, query):
        return self.call("search_tools", query=query)[0]["tools"][0]["name"]

    def read(self, name, **arguments):
        return self.call("call_tool", name=name, arguments=REPOSITORY_ARGUMENTS | arguments)

    def write(self, name, **arguments):
        return self.call("call_write_tool", name=name, arguments=REPOSITORY_ARGUMENTS | arguments)[0]

    def download(self, url):
        request = urllib.request.Request(url, headers={"Authorization": f"token {self.env['MCPMAN_AUTH_API']}"})
        with urllib.request.urlopen(request) as response:
            return response.read()


@pytest.fixture
def gitea(enter_context, tmp_path):
    # Gitea refuses to run as root, and its user may be unable to reach the checkout.
    home, port = Path("/var/lib/gitea-test"), find_free_port()
    shutil.rmtree(home, ignore_errors=True)
    (home / "custom/conf").mkdir(parents=True)
    (home / "custom/conf/app.ini").write_text(APP_INI.format(port=port))
    binary = shutil.copy(shutil.which("gitea"), home / "gitea")
    run_command("chown", "-R", "nobody", home)
    command = "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", binary, "--work-path", home
    options = {"env": {"HOME": home, "USER": "nobody", "PATH": "/usr/bin:/bin"}, "cwd": home}
    enter_context(Server(*command, "web", address=port, **options))
    account = "--username", USER, "--password", PASSWORD, "--email", "tester@example.com"
    run_command(*command, "admin", "user", "create", *account, "--must-change-password=false", **options)
    token_flags = "--username", USER, "--scopes", "all", "--raw"
    token = run_command(*command, "admin", "user", "generate-access-token", *token_flags, **options).split()[-1]

    tools = GiteaTools(tmp_path, f"http://127.0.0.1:{port}", token)
    enter_context(Server("mcpman", "serve", "--http", f"127.0.0.1:{tools.port}", address=tools.port, env=tools.env))
    tools.call("call_write_tool", name="createCurrentUserRepo", arguments={"name": "shop"})
    return tools


def test_issues_are_found_created_and_paged_through(gitea):
    create_tool = gitea.find_tool("create issue")
    titles = [f"주문 {index}" for index in range(65)]
    for title in titles:
        assert gitea.write(create_tool, title=title, body="Many words. " * 200)["title"] == title

    # Both notes are followed as a model would: the cut of a page first, then the next page.
    list_tool, arguments, found, call_count = gitea.find_tool("list tickets"), {}, [], 0
    while arguments is not None:
        result, notes = gitea.read(list_tool, **arguments)
        assert len(json.dumps(result["items"], ensure_ascii=False, separators=(",", ":")).encode()) <= 60_000
        found, call_count = found + [issue["title"] for issue in result["items"]], call_count + 1
        change = re.search(r"repeat this call with ({.*?})", notes)
        arguments = change and {"page": arguments.get("page", 1)} | json.loads(change[1])
    assert sorted(found) == sorted(titles) and call_count > 3

    result, _ = gitea.read(list_tool, limit=50, result_fields=["number", "user.login"])
    assert len(result["items"]) == 50 and result["items"][0] == {"number": 65, "user": {"login": USER}}


def test_an_attachment_is_uploaded_as_base64_and_by_a_link(gitea):
    index, content = gitea.write("issueCreateIssue", title="Logo")["number"], bytes(range(256)) * 500
    upload_tool = gitea.find_tool("create issue attachment")
    file = {"filename": "로고.png", "base64": base64.b64encode(content).decode()}
    attachment = gitea.write(upload_tool, index=index, attachment=file)
    assert (attachment["name"], gitea.download(attachment["browser_download_url"])) == ("로고.png", content)

    link = gitea.write(upload_tool, index=index, attachment={"filename": "linked.png"})["upload_url"]
    assert len(gitea.read("issueListIssueAttachments", index=index)[0]["items"]) == 1
    with urllib.request.urlopen(urllib.request.Request(link, content[::-1], method="PUT")) as response:
        attachment = json.load(response)
    assert (attachment["name"], gitea.download(attachment["browser_download_url"])) == ("linked.png", content[::-1])


def test_regenerating_the_file_keeps_the_overrides(gitea):
    gitea.import_spec("--update", "--tag", "issue", "--tag", "repository")
    listed = run_command("mcpman", "tools", env=gitea.env)
    assert "search_tools(" in listed and "List the tickets of a project." in listed
    all_tools = run_command("mcpman", "tools", "--all", env=gitea.env)
    assert "repoGet(" in all_tools and "repoDelete(" not in all_tools and "adminCreateUser(" not in all_tools
