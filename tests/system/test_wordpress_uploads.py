"""Files reach the media library by URL, as an attachment, and through an upload link."""

import contextlib
import http.server
import json
import ssl
import threading
from pathlib import Path

import pytest

from support import daemon, web
from support.client import Client
from support.generated_config import GeneratedConfig, build_png
from support.process import run_command

CERTIFICATE_DIRECTORY = Path("/etc/letsencrypt/live/mcp.example.com")
MAX_FILE_BYTES = 4 << 20


@pytest.fixture
def site(tmp_path, mutable_wordpress):
    return GeneratedConfig(tmp_path, mutable_wordpress, "--publish")


@pytest.fixture
def client(site, start_daemon, start_web_server, enter_context):
    config = site.file.read_text().replace("# state_dir", "state_dir")
    start_daemon(config.replace("[server]", f'[server]\nurl = "{web.MCP_URL}"'), site.env)
    start_web_server("event")
    return enter_context(Client(daemon.add_token("writer", "--write")))


@pytest.fixture
def file_server_url(enter_context, wordpress):
    """Serves files from a public IP address, assigned to the sandbox's loopback interface."""
    address, hosts, cleanup = "11.0.0.1", Path("/etc/hosts"), enter_context(contextlib.ExitStack())
    run_command("ip", "address", "add", f"{address}/32", "dev", "lo")
    cleanup.callback(run_command, "ip", "address", "del", f"{address}/32", "dev", "lo")
    cleanup.callback(hosts.write_text, hosts.read_text())
    hosts.write_text(f"{hosts.read_text()}{address} files.example.com\n")
    redirects = {"/moved": "/image", "/private": f"{wordpress.url}/readme.html"}

    class FileHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = bytes(MAX_FILE_BYTES + 1) if self.path == "/large" else build_png()
            self.send_response(403 if "Authorization" in self.headers else 302 if self.path in redirects else 200)
            self.send_header("Location", redirects.get(self.path, ""))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(body)

    server = cleanup.enter_context(http.server.ThreadingHTTPServer((address, 0), FileHandler))
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(CERTIFICATE_DIRECTORY / "fullchain.pem", CERTIFICATE_DIRECTORY / "privkey.pem")
    server.socket = tls_context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    return f"https://files.example.com:{server.server_port}"


def read_uploaded_file(wordpress, file_id):
    return Path(wordpress.run_php("return get_attached_file($id)", id=file_id)).read_bytes()


def put_file(link, file):
    """Returns the status and the JSON body."""
    body, status = run_command("curl", "-sS", "-w", "\n%{http_code}", "-T", file, link).rsplit("\n", 1)
    return int(status), json.loads(body)


def test_file_comes_from_a_public_url_or_an_attachment(site, mutable_wordpress, file_server_url):
    attachment = {"download_url": f"{file_server_url}/image", "file_id": "file-1"}
    for origin in {"url": f"{file_server_url}/moved"}, {"file": attachment}:
        file_id = site.call_tool("upload_media", filename="dot.png", **origin)["id"]
        assert read_uploaded_file(mutable_wordpress, file_id) == build_png()
    for path, expected in ("/large", "limit is 4"), ("/private", "no public address"):
        assert expected in site.call_for_error("upload_media", filename="a.png", url=file_server_url + path)
    (tool,) = (tool for tool in json.loads(site.run_mcpman("tools"))["tools"] if tool["name"] == "upload_media")
    assert tool["_meta"] == {"openai/fileParams": ["file"]}
    assert "server.url" in site.call_for_error("upload_media", filename="a.png")


def test_link_takes_one_file_and_survives_a_refused_one(client, mutable_wordpress, tmp_path):
    link = client.call_tool("upload_media", filename="dot.png", alt_text="A dot")["structuredContent"]["upload_url"]
    file = tmp_path / "file"
    for content, expected_status in (bytes(MAX_FILE_BYTES + 1), 413), (b"Not an image", 422):
        file.write_bytes(content)
        assert put_file(link, file)[0] == expected_status
    file.write_bytes(build_png().ljust(MAX_FILE_BYTES, b"\0"))
    assert put_file(link[:-1], file)[0] == 404
    status, result = put_file(link, file)
    assert status == 200 and read_uploaded_file(mutable_wordpress, result["id"]) == file.read_bytes()
    assert put_file(link, file)[0] == 404
    # Apache may have closed the idle connection.
    client.connection.close()
    (item,) = client.call_tool("search_media")["structuredContent"]["items"]
    (change,) = (
        change
        for change in json.loads(run_command("mcpman", "changes", "list", "--json"))
        if change["state"] == "applied"
    )
    assert (item["alt_text"], change["id"], change["caller"]) == ("A dot", result["change_id"], "token:writer")
    assert sum(path.stat().st_size for path in daemon.STATE_DIRECTORY.rglob("*.json")) < 100_000


def test_link_of_a_revoked_caller_takes_nothing(client, tmp_path):
    link = client.call_tool("upload_media", filename="dot.png")["structuredContent"]["upload_url"]
    run_command("mcpman", "token", "revoke", "writer")
    (tmp_path / "file").write_bytes(build_png())
    assert put_file(link, tmp_path / "file")[0] == 409


def test_link_opens_a_file_picker_in_a_browser(client, mutable_wordpress, chromium, enter_context):
    link = client.call_tool("upload_media", filename="dot.png")["structuredContent"]["upload_url"]
    page = enter_context(chromium.new_context(ignore_https_errors=True)).new_page()
    page.goto(link)
    page.set_input_files("input[type=file]", {"name": "x.png", "mimeType": "image/png", "buffer": build_png()})
    page.get_by_role("button", name="Upload", exact=True).click()
    page.get_by_text("The file is uploaded").wait_for()
    # Apache may have closed the idle connection.
    client.connection.close()
    (item,) = client.call_tool("search_media")["structuredContent"]["items"]
    assert read_uploaded_file(mutable_wordpress, item["id"]) == build_png()
    assert page.goto(link).status == 404 and "expired or was used" in page.content()
