"""`mcpman doctor`, run as root against deployments that each have one misconfiguration."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest
from test_php_pool import POOL_CONFIG

from support import daemon, web
from support.daemon import SOCKET, STATE_DIRECTORY, Daemon
from support.process import run_command
from support.wordpress import DOCUMENT_ROOT, start_php_fpm

INCLUDE_FILE = Path("/etc/mcpman/apache.conf")
WORDPRESS_CONFIG = """
[sources.site]
kind = "wordpress"
url = "${STDT_REST_BASE_URL}"
auth = { username = "${STDT_REST_USERNAME}", password = "${STDT_REST_APPLICATION_PASSWORD}" }
"""
SIGN_IN_CONFIG = f"""
server.url = "{web.SITE_URL}/mcp"
access.sign_in = "site"
sources.site = {{ kind = "wordpress", url = "{web.SITE_URL}" }}
"""
OAUTH_CONFIG = f'[server]\nurl = "{web.MCP_URL}"'


def get_failed_checks(*arguments):
    """Returns the message of each failed check, by check name."""
    return dict(re.findall(r"^BROKEN +(.+?): (.*)", run_command("mcpman", "doctor", *arguments, status=1), re.M))


def assert_only_failure(check_name, expected_text, *arguments):
    failures = get_failed_checks(*arguments)
    assert list(failures) == [check_name] and expected_text in failures[check_name], failures


@pytest.fixture
def edit_include(enter_context):
    def replace_text(old, new):
        original_text = INCLUDE_FILE.read_text()
        assert old in original_text
        cleanup.callback(INCLUDE_FILE.write_text, original_text)
        INCLUDE_FILE.write_text(original_text.replace(old, new))

    cleanup = enter_context(contextlib.ExitStack())
    return replace_text


@pytest.mark.parametrize("kind", ["event", "prefork", "nginx"])
def test_healthy_deployment_passes_every_check_and_leaves_no_files(kind, start_web_server, start_daemon, wordpress):
    start_web_server(kind)
    start_daemon(OAUTH_CONFIG + WORDPRESS_CONFIG, wordpress.env)
    files = {path for path in STATE_DIRECTORY.rglob("*") if path.is_file()}
    report = run_command("mcpman", "doctor")
    check_names = "configuration,state,socket,web server,OAuth metadata,review page,authorization,streams,source site"
    assert re.findall(r"^ok +(.+?):", report, re.M) == check_names.split(",")
    assert wordpress.password not in report and "mcpman_" not in report
    assert {path for path in STATE_DIRECTORY.rglob("*") if path.is_file()} == files


def test_detects_a_stale_socket_and_a_missing_socket(start_daemon):
    start_daemon("").stop()
    assert_only_failure("socket", "nothing listens")
    SOCKET.unlink()
    assert_only_failure("socket", "systemctl enable --now mcpman.socket")


def test_detects_a_socket_that_apache_cannot_open(start_web_server, start_daemon):
    start_web_server()
    start_daemon("")
    shutil.chown(SOCKET, group="root")
    failures = get_failed_checks(web.MCP_URL)
    assert "www-data may not open" in failures["socket"] and "fix the socket" in failures["web server"]


def test_detects_a_php_pool_on_the_socket(start_daemon, enter_context, tmp_path):
    start_daemon("").stop()
    (tmp_path / "pool.conf").write_text(f"{POOL_CONFIG}\nlisten.owner = www-data")
    enter_context(start_php_fpm(tmp_path / "pool.conf", SOCKET))
    assert_only_failure("socket", "PHP pool")


def test_detects_a_missing_apache_module(start_web_server, start_daemon):
    web.prepare_apache()
    run_command("a2dismod", "proxy_fcgi")
    try:
        start_web_server()
        start_daemon("")
        assert_only_failure("web server", "a2enmod proxy_fcgi", web.MCP_URL)
    finally:
        run_command("a2enmod", "proxy_fcgi")


@pytest.mark.parametrize("config", ["", "[access]\nanonymous = true"])
def test_detects_a_stripped_authorization_header(config, edit_include, start_web_server, start_daemon):
    edit_include("CGIPassAuth On", "")
    start_web_server()
    start_daemon(config)
    assert_only_failure("authorization", "CGIPassAuth On", web.MCP_URL)


def test_detects_buffered_streams_and_still_revokes_its_token(edit_include, start_web_server, start_daemon):
    edit_include(" flushpackets=on", "")
    start_web_server()
    start_daemon("")
    assert_only_failure("streams", "flushpackets=on", web.MCP_URL)
    assert run_command("mcpman", "token", "list") == ""


def test_detects_a_rewrite_rule_that_captures_the_path(edit_include, start_web_server, start_daemon, wordpress):
    edit_include('RewriteRule "${MCPMAN_PATHS}" - [L]', "")
    start_web_server("event", "-D", "CATCH_ALL")
    start_daemon("")
    assert_only_failure("web server", "2-wordpress.conf:2, above any RewriteRule", f"{web.SITE_URL}/mcp")


def test_detects_unrouted_oauth_metadata(edit_include, start_web_server, start_daemon):
    edit_include("|authorization-server", "")
    start_web_server()
    start_daemon(OAUTH_CONFIG)
    assert_only_failure("OAuth metadata", "oauth-authorization-server/mcp does not reach")


@pytest.mark.parametrize("directory", [STATE_DIRECTORY, STATE_DIRECTORY / "sessions"])
def test_detects_a_state_directory_that_only_root_can_write(directory, start_daemon):
    start_daemon("")
    shutil.chown(directory, "root")
    assert f"mcpman cannot write in {directory} " in get_failed_checks()["state"]


def test_detects_an_env_file_that_only_root_can_read(start_daemon):
    start_daemon("")
    daemon.ENV_FILE.chmod(0o600)
    assert_only_failure("configuration", "cannot read /etc/mcpman/mcpman.env")


def test_detects_an_untrusted_upstream_certificate(start_daemon, wordpress, monkeypatch):
    start_daemon(WORDPRESS_CONFIG, wordpress.env)
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(next(Path("/usr/share/ca-certificates/mozilla").iterdir())))
    assert_only_failure("source site", "certificate is not trusted")


@pytest.mark.parametrize("config", [WORDPRESS_CONFIG, daemon.STDTBANK_CONFIG], ids=["wordpress", "stdtbank"])
def test_detects_a_wrong_wordpress_password(config, start_daemon, wordpress):
    start_daemon(config, wordpress.env | {"STDT_REST_APPLICATION_PASSWORD": "not the right one"})
    assert_only_failure("source site", "did not accept the user name and Application Password")


def test_detects_disabled_application_passwords(start_web_server, start_daemon, mutable_wordpress):
    start_web_server()
    start_daemon(SIGN_IN_CONFIG)
    assert "ok      sign-in" in run_command("mcpman", "doctor")
    mutable_wordpress.add_plugin("add_filter('wp_is_application_passwords_available', '__return_false');")
    assert_only_failure("sign-in", "Application Passwords are off")


def test_detects_that_wordpress_never_receives_authorization(start_web_server, start_daemon, wordpress, enter_context):
    htaccess = DOCUMENT_ROOT / ".htaccess"
    enter_context(contextlib.ExitStack()).callback(htaccess.write_text, htaccess.read_text())
    htaccess.write_text(re.sub(r".*HTTP_AUTHORIZATION.*", "", htaccess.read_text()))
    start_web_server()
    start_daemon(SIGN_IN_CONFIG)
    credential = f"{wordpress.username}:{wordpress.password}"
    assert "rest_not_logged_in" in run_command("curl", "-su", credential, f"{web.SITE_URL}/wp-json/wp/v2/users/me")
    assert_only_failure("sign-in", "to the virtual host at /etc/apache2/sites-enabled/2-wordpress.conf:2")


def test_detects_a_server_url_that_names_another_host(start_web_server, start_daemon):
    start_web_server()
    start_daemon(OAUTH_CONFIG)
    assert_only_failure("OAuth metadata", f"server.url is {web.MCP_URL}, so clients", f"{web.SITE_URL}/mcp")
    daemon.write_config(OAUTH_CONFIG.replace(web.MCP_URL, f"{web.SITE_URL}/mcp"))
    assert_only_failure("OAuth metadata", "Fix: systemctl reload mcpman")


def test_detects_a_blocked_review_page(edit_include, start_web_server, start_daemon):
    edit_include("CGIPassAuth On", 'CGIPassAuth On\n<If "%{REQUEST_URI} =~ /changes/">\nRequire all denied\n</If>')
    start_web_server()
    start_daemon("")
    assert_only_failure("review page", "403", web.MCP_URL)


def test_checks_a_tcp_listener(enter_context):
    daemon.write_config("")
    enter_context(Daemon("--fastcgi", "127.0.0.1:9001", address=9001))
    assert "responds to www-data on 127.0.0.1:9001" in run_command("mcpman", "doctor", "--socket", "127.0.0.1:9001")
