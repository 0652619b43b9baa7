"""The pytest fixtures of the OAuth tests."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from . import daemon, web
from .browser import LOGIN_PASSWORD, BrowserUser
from .mock_api import MockApi
from .oauth import OAuthClient
from .process import run_command


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_browser(chromium, enter_context):
    """open_browser(LOGIN, **OPTIONS) returns a `BrowserUser` in a new browser context."""

    def create_user(login=None, **options):
        # Chromium does not read the system's CA store.
        return BrowserUser(enter_context(chromium.new_context(ignore_https_errors=True, **options)), login)

    return create_user


@pytest.fixture
def site(mutable_wordpress, start_web_server, start_daemon, open_browser, enter_context):
    redirect_server = enter_context(MockApi(lambda _: (200, None)))
    redirect_uri = f"http://127.0.0.1:{redirect_server.server_port}/back"
    return OAuthSite(mutable_wordpress, start_web_server(), start_daemon, open_browser, redirect_uri)


class OAuthSite:
    """WordPress, and mcpman behind Apache."""

    def __init__(self, wordpress, apache, start_daemon, open_browser, redirect_uri):
        self.wordpress, self.apache = wordpress, apache
        self.start_daemon, self.open_browser, self.redirect_uri = start_daemon, open_browser, redirect_uri

    def start_mcpman(self, home_url=None, limits="", edit_config=lambda config: config, flags=()):
        """Serves the output of `init wordpress`. Without `home_url`, WordPress and mcpman are on different hosts."""
        site_url = home_url or self.wordpress.url
        run_command("mcpman", "init", "wordpress", site_url, "--sign-in", *flags, "--output", daemon.CONFIG_FILE)
        config = daemon.CONFIG_FILE.read_text().replace(f"{self.wordpress.url}/mcp", web.MCP_URL)
        self.daemon = self.start_daemon(f"{edit_config(config)}\n[limits]\n{limits}", self.wordpress.env)
        self.url = f"{home_url}/mcp" if home_url else web.MCP_URL
        self.oauth_client = OAuthClient(self.url, self.redirect_uri)

    def create_user(self, role="editor", login="ann", **options):
        self.wordpress.add_user(login, role, LOGIN_PASSWORD)
        return self.open_browser(login, **options)

    def obtain_code(self, user):
        user.authorize_in_wordpress(self.oauth_client.consent_url)
        code = user.get_redirect_params()["code"]
        assert self.count_passwords(user.login) == 1
        return code

    def sign_in(self, user=None):
        return self.oauth_client.redeem_code(self.obtain_code(user or self.create_user()))

    def run_php_with_user(self, login, code):
        """Runs `code` with `$user` set to the user named `login`."""
        return self.wordpress.run_php(f"$user = get_user_by('login', $login); {code}", login=login)

    def count_passwords(self, login="ann"):
        code = "return count(WP_Application_Passwords::get_user_application_passwords($user->ID))"
        return self.run_php_with_user(login, code)

    def list_grant_files(self):
        return list((daemon.STATE_DIRECTORY / "grants").glob("*.json"))
