"""The official SDK clients complete the OAuth flow through Chromium and call a tool. Also tests the page layout."""

import contextlib
import itertools
import ssl
import time
from pathlib import Path

import pytest

from support import REPOSITORY, daemon, sdk_clients, web
from support.mock_api import MockApi
from support.oauth import OAuthClient
from support.process import run_command

CLIENTS = [("typescript-1", "legacy"), ("typescript-2", "auto"), ("python", "auto")]
SCREENSHOT_DIRECTORY = REPOSITORY / "target/system/screenshots"


def sign_in_and_get_post(site, client, mode, post_id, sign_in, **variables):
    variables["OAUTH_NAME"] = "Official app"
    report = sdk_clients.sign_in_and_call(client, mode, site.url, "get_post", {"id": post_id}, sign_in, variables)
    return report["result"]["content"][0]["text"]


@pytest.mark.parametrize(("client", "mode"), CLIENTS)
def test_sdk_signs_in_with_wordpress_and_reads_a_draft(site, client, mode):
    site.start_mcpman(web.SITE_URL)
    assert "DRAFT-MARKER" in sign_in_and_get_post(site, client, mode, 1301, site.create_user().authorize_in_wordpress)
    assert 'those of wordpress:ann, for "Official app"' in run_command("mcpman", "token", "list")


@pytest.mark.parametrize(("client", "mode"), CLIENTS)
def test_sdk_signs_in_with_a_pasted_token(site, open_browser, client, mode):
    site.start_mcpman(web.SITE_URL)
    token = daemon.add_token()
    assert "notes 1:" in sign_in_and_get_post(
        site, client, mode, 1001, lambda url: open_browser().submit_token(url, token)
    )
    assert 'those of token:tester, for "Official app"' in run_command("mcpman", "token", "list")


@pytest.mark.parametrize(("client", "mode"), CLIENTS)
def test_sdk_stays_connected_with_parallel_calls_across_token_expiries(site, client, mode):
    site.start_mcpman(web.SITE_URL, limits='access_token_life = "4s"')
    variables = {"OAUTH_NAME": "Official app", "EXPIRY_ROUNDS": "3", "PARALLEL_CALLS": "8"}
    sign_in = site.create_user().authorize_in_wordpress
    report = sdk_clients.sign_in_and_call(client, mode, site.url, "get_post", {"id": 1301}, sign_in, variables)
    assert ["DRAFT-MARKER" in result["content"][0]["text"] for result in report["parallel_results"]] == [True] * 24
    assert (site.count_passwords(), len(site.list_grant_files())) == (1, 1)


@pytest.fixture
def publish_document(enter_context):
    """Serves a client metadata document from a public IP address, assigned to the sandbox's loopback interface."""
    address, hosts, pages = "11.0.0.1", Path("/etc/hosts"), {}
    cleanup = enter_context(contextlib.ExitStack())
    run_command("ip", "address", "add", f"{address}/32", "dev", "lo")
    cleanup.callback(run_command, "ip", "address", "del", f"{address}/32", "dev", "lo")
    cleanup.callback(hosts.write_text, hosts.read_text())
    hosts.write_text(f"{hosts.read_text()}{address} app.example.com\n")
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate_directory = Path("/etc/letsencrypt/live/mcp.example.com")
    tls_context.load_cert_chain(certificate_directory / "fullchain.pem", certificate_directory / "privkey.pem")
    port = enter_context(MockApi(lambda request: pages[request.target], (address, 0), tls_context)).server_port

    def publish(path="/client.json", status=200, **changes):
        url = f"https://app.example.com:{port}{path}"
        document = {"client_id": url, "client_name": "Published app", "redirect_uris": ["http://127.0.0.1/back"]}
        pages[path] = status, document | changes
        return url

    return publish


def test_sdk_is_identified_by_its_metadata_document(site, open_browser, publish_document):
    site.start_mcpman()
    user, token = open_browser(), daemon.add_token()

    def sign_in(url):
        user.page.goto(url)
        assert "app.example.com" in user.page.inner_text("dl")
        user.submit_token(url, token)

    assert "notes 1:" in sign_in_and_get_post(
        site, "typescript-2", "auto", 1001, sign_in, OAUTH_DOCUMENT=publish_document()
    )
    assert 'for "Published app"' in run_command("mcpman", "token", "list")


def test_metadata_document_must_match_the_client_id_and_redirect_uri(site, open_browser, publish_document):
    site.start_mcpman()
    user = open_browser()
    for changes, expected_text in [
        ({"client_id": "https://app.example.com/other.json"}, "another client_id"),
        ({"client_name": None}, "no client_name"),
        ({"redirect_uris": ["https://app.example.com/back"]}, "has not registered"),
    ]:
        site.oauth_client.client_id = publish_document(**changes)
        user.page.goto(site.oauth_client.consent_url)
        assert expected_text in user.get_error_message()


def test_sdk_signs_in_unnamed_when_its_metadata_document_cannot_be_fetched(site, open_browser, publish_document):
    site.start_mcpman()
    user, token = open_browser(), daemon.add_token()

    def sign_in(url):
        user.page.goto(url)
        assert "An unnamed app" in user.page.inner_text("main") and "app.example.com" not in user.page.inner_text("dl")
        user.submit_token(url, token)

    document_url = publish_document(status=403)
    assert "notes 1:" in sign_in_and_get_post(site, "typescript-2", "auto", 1001, sign_in, OAUTH_DOCUMENT=document_url)
    # An oversized document is not read, and the rules for redirect URIs still apply.
    site.oauth_client.client_id = publish_document("/large.json", padding="x" * 20_000)
    assert "An unnamed app" in site.oauth_client.send_http(f"authorize?{site.oauth_client.authorization_query}")[2]
    site.oauth_client.redirect_uri = "http://app.example.com/back"
    assert site.oauth_client.send_http(f"authorize?{site.oauth_client.authorization_query}")[0] == 400


def test_metadata_document_is_cached_and_fetched_again_for_a_new_redirect_uri(site, publish_document):
    site.start_mcpman()
    oauth_client, new_redirect_uri = site.oauth_client, "https://app.example.com/new"

    def fetch_consent_page():
        return oauth_client.send_http(f"authorize?{oauth_client.authorization_query}")[2]

    oauth_client.client_id = publish_document()
    assert "Published app" in fetch_consent_page()
    publish_document(client_name="Renamed app")
    assert "Published app" in fetch_consent_page()
    oauth_client.redirect_uri = new_redirect_uri
    publish_document(status=403)
    assert "has not registered" in fetch_consent_page()
    publish_document(client_name="Renamed app", redirect_uris=[new_redirect_uri])
    assert "Renamed app" in fetch_consent_page()


@pytest.mark.parametrize("has_javascript", [True, False])
def test_double_click_on_the_consent_form_connects(site, open_browser, enter_context, has_javascript):
    callback_targets = []

    def respond_slowly(request):
        # The consent page stays on screen, and takes clicks, until the app's callback responds.
        callback_targets.append(request.target)
        time.sleep(1.5)
        return 200, None

    site.start_mcpman()
    oauth_client = OAuthClient(site.url, f"http://127.0.0.1:{enter_context(MockApi(respond_slowly)).server_port}/back")
    user = open_browser(java_script_enabled=has_javascript)
    user.page.goto(oauth_client.consent_url)
    user.page.get_by_label("a token from").fill(daemon.add_token())
    button = user.page.get_by_role("button", name="Connect with this token").bounding_box()
    user.page.mouse.dblclick(button["x"] + 20, button["y"] + 20, delay=150)
    assert oauth_client.redeem_code(user.get_redirect_params()["code"]).get_status() == 200
    assert len(site.list_grant_files()) == 1
    assert sum(target.startswith("/back") for target in callback_targets) == (1 if has_javascript else 2)


@pytest.fixture
def no_referrer_policy():
    """Must precede `site` in a test's parameters, because Apache reads it at startup."""
    config = Path("/etc/apache2/conf-enabled/no-referrer.conf")
    module = "LoadModule headers_module /usr/lib/apache2/modules/mod_headers.so"
    config.write_text(f"{module}\nHeader always set Referrer-Policy no-referrer\n")
    yield
    config.unlink()


def test_sign_in_works_when_the_web_server_sets_no_referrer(no_referrer_policy, site):
    site.start_mcpman(web.SITE_URL)
    user = site.create_user()
    assert user.page.goto(site.oauth_client.consent_url).headers["referrer-policy"] == "no-referrer"
    assert site.sign_in(user).get_status() == 200


def test_pages_fit_mobile_and_desktop_viewports_with_any_client_name(site, open_browser):
    site.start_mcpman(flags=["--write"])
    oauth_clients = {
        "plain": OAuthClient(site.url, "https://app.example.com/back", "Assistant"),
        "long": OAuthClient(site.url, site.redirect_uri, "<b>" + "W" * 200),
    }
    for (name, oauth_client), width, color_scheme in itertools.product(
        oauth_clients.items(), (360, 1280), ("light", "dark")
    ):
        user = open_browser(viewport={"width": width, "height": 760}, color_scheme=color_scheme)
        page = user.page

        def assert_layout(step, page=page, file=f"{name}-{width}-{color_scheme}"):
            page.screenshot(path=SCREENSHOT_DIRECTORY / f"{step}-{file}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            # The content security policy allows the stylesheet.
            assert page.locator("main").evaluate("main => getComputedStyle(main).borderTopStyle") == "solid"

        page.goto(oauth_client.consent_url)
        if name == "long":
            user.click_button("Connect with this token")
            assert "That token is unknown" in user.get_error_message()
        assert_layout("consent")
        page.goto(oauth_client.consent_url.replace("S256", "plain"))
        assert_layout("error")
        page.context.close()
