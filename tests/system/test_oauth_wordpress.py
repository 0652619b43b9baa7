"""Signing in with WordPress: per-user permissions, storage of the Application Password, and revocation of grants."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest

from support import SYSTEM_TESTS, daemon, web
from support.client import STATELESS_REVISION, Client
from support.oauth import Grant
from support.process import run_command, wait_until
from support.wordpress import DOCUMENT_ROOT, RUNTIME_DIRECTORY

SOURCE_CREDENTIAL = 'auth = { username = "${STDT_REST_USERNAME}", password = "${STDT_REST_APPLICATION_PASSWORD}" }'
DELETE_PASSWORDS = "WP_Application_Passwords::delete_all_application_passwords($user->ID)"
CURRENT_USER_TOOL = """
[tools.{name}]
source = "{source}"
description = "Returns the authenticated WordPress user."
path = "wp/v2/users/me"
select = ".slug"
"""


def insert_line_after(config, pattern, line):
    changed, count = re.subn(f"(?m)^{pattern}$", lambda match: f"{match[0]}\n{line}", config)
    assert count, config
    return changed


def create_access_editor(line):
    return lambda config: insert_line_after(config, r"\[access\]", line)


def get_text(result):
    return result["content"][0]["text"]


def test_wordpress_permissions_apply_per_user_despite_a_cache_and_a_source_credential(site):
    def edit_config(config):
        config = create_access_editor('roles = ["editor", "author"]')(config)
        config = insert_line_after(config, 'kind = "wordpress"', SOURCE_CREDENTIAL)
        return config + "".join(f'[tools.{name}]\ncache = "10min"\n' for name in ("get_post", "search_posts"))

    site.start_mcpman(edit_config=edit_config)
    editor, author = site.sign_in(), site.sign_in(site.create_user("author", "bob"))
    with Client(daemon.add_token(), revision=STATELESS_REVISION) as owner:
        assert "PRIVATE-MARKER" in get_text(owner.call_tool("get_post", id=1302))
    for _ in range(2):
        for post, marker in (1301, "DRAFT-MARKER"), (1302, "PRIVATE-MARKER"):
            assert marker in get_text(editor.call_tool("get_post", id=post))
            error_result = author.call_tool("get_post", id=post)
            assert error_result["isError"] and marker not in str(error_result)
        assert "1301" in get_text(editor.call_tool("search_posts", status="draft"))
        assert "1301" not in get_text(author.call_tool("search_posts", status="draft"))
        # After this update, only the cache can supply the markers to the second iteration.
        site.wordpress.run_sql("UPDATE wp_posts SET post_content = '' WHERE ID > 1300")
    assert "notes 1:" in get_text(author.call_tool("get_post", id=1001))


def test_grant_accesses_only_its_source_and_never_uses_the_source_credential(site):
    def edit_config(config):
        source = re.search(r'sign_in = "(\w+)"', config)[1]
        config = insert_line_after(
            create_access_editor('sign_in_tools = ["shared_*"]')(config), 'kind = "wordpress"', SOURCE_CREDENTIAL
        )
        config += f'[sources.other]\nkind = "wordpress"\nurl = "{site.wordpress.url}"\n{SOURCE_CREDENTIAL}\n'
        tools = {"me": source, "shared_me": "other", "hidden_me": "other"}
        return config + "".join(CURRENT_USER_TOOL.format(name=name, source=source) for name, source in tools.items())

    site.start_mcpman(edit_config=edit_config)
    grant = site.sign_in()
    assert {name for name in grant.list_tool_names() if name.endswith("me")} == {"me", "shared_me"}
    assert "ann" in get_text(grant.call_tool("me")) and "mcp" in get_text(grant.call_tool("shared_me"))
    with grant.create_client() as client:
        assert "error" in json.load(client.post_request("tools/call", {"name": "hidden_me"}))
    site.run_php_with_user("ann", DELETE_PASSWORDS)
    assert grant.call_tool("me")["isError"]


def test_writes_are_attributed_to_the_user_and_require_consent(site):
    site.start_mcpman(flags=["--write"])
    writer = site.create_user()
    writer.page.goto(site.oauth_client.consent_url)
    assert "drafts, private posts" in writer.page.inner_text("dl")
    writer.page.get_by_label("Make changes").check()
    # The checkbox state must persist after a failed submission.
    writer.click_button("Connect with this token")
    assert "That token is unknown" in writer.get_error_message()
    writer.click_button("Sign in with WordPress")
    writer.submit_login_form()
    writer.click_button("Yes, I approve")
    grant = site.oauth_client.redeem_code(writer.get_redirect_params()["code"])
    assert not grant.call_tool("create_draft", title="By Ann")["isError"]
    author = "SELECT user_login FROM wp_posts JOIN wp_users u ON post_author = u.ID WHERE post_title = 'By Ann'"
    assert site.wordpress.run_sql(author) == "ann\n"

    with site.sign_in(site.create_user(login="bob")).create_client() as client:
        assert client.post_request("tools/call", {"name": "create_draft", "arguments": {"title": "x"}}).status == 403


@pytest.mark.parametrize("home_url", [None, web.SITE_URL], ids=["nginx", "apache"])
def test_password_is_never_logged_or_stored_in_plaintext(site, home_url):
    site.start_mcpman(home_url)
    user = site.create_user()
    grant = site.sign_in(user)
    assert "DRAFT-MARKER" in get_text(grant.call_tool("get_post", id=1301)) and grant.refresh_tokens() == 200
    files = [
        *Path("/var/log/apache2").glob("*.log"),
        RUNTIME_DIRECTORY / "access.log",
        *daemon.STATE_DIRECTORY.rglob("*.json"),
    ]
    logs_and_state = site.daemon.log + site.apache.log + site.wordpress.nginx.log
    logs_and_state += "".join(file.read_text(errors="replace") for file in files)
    assert all(
        part in logs_and_state for part in ("GET /mcp/oauth/wordpress", "authorize-application", '"login":"ann"')
    )
    for secret in user.password.replace(" ", ""), grant.tokens["access_token"], grant.tokens["refresh_token"]:
        assert secret not in re.sub(r"%20|[ +]", "", logs_and_state)


def test_subscriber_is_rejected_and_the_password_deleted(site):
    site.start_mcpman()
    user = site.create_user("subscriber")
    user.authorize_in_wordpress(site.oauth_client.consent_url)
    assert "Your role" in user.get_error_message() and "access.roles" in user.get_error_message()
    assert user.password and (site.count_passwords(), site.list_grant_files()) == (0, [])


def test_without_javascript_the_sign_in_is_rejected_and_the_password_deleted(site):
    site.start_mcpman()
    user = site.create_user(java_script_enabled=False)
    user.authorize_in_wordpress(site.oauth_client.consent_url)
    assert "Turn JavaScript on" in user.get_error_message()
    assert user.password and (site.count_passwords(), site.list_grant_files()) == (0, [])


def test_sign_in_finished_in_another_browser_is_rejected_and_the_password_deleted(site, open_browser):
    site.start_mcpman()
    first_browser, second_browser = open_browser(), site.create_user()
    first_browser.open_wordpress_login(site.oauth_client.consent_url)
    second_browser.page.goto(site.oauth_client.consent_url)
    second_browser.page.goto(first_browser.page.url)
    second_browser.submit_login_form()
    second_browser.click_button("Yes, I approve")
    assert "another browser" in second_browser.get_error_message()
    assert second_browser.password and (site.count_passwords(), site.list_grant_files()) == (0, [])


def test_repeated_sign_in_leaves_only_the_password_of_its_grant(site):
    site.start_mcpman()
    user = site.create_user()
    user.open_wordpress_login(site.oauth_client.consent_url)
    user.submit_login_form()
    approval_url = user.page.url
    with user.page.expect_request("**/oauth/wordpress") as form:
        user.click_button("Yes, I approve")
    grant = site.oauth_client.redeem_code(user.get_redirect_params()["code"])
    assert "used already" in user.page.request.post(form.value.url, data=form.value.post_data).text()

    user.page.goto(approval_url)
    user.page.fill("#app_name", "Once more")
    user.click_button("Yes, I approve")
    assert "used already" in user.get_error_message()
    assert (site.count_passwords(), grant.refresh_tokens()) == (1, 200)


def test_grant_uses_the_login_from_wordpress_and_not_from_the_browser(site):
    site.start_mcpman()
    user = site.create_user()
    user.open_wordpress_login(site.oauth_client.consent_url)
    user.submit_login_form()
    user.page.evaluate("authApp.user_login = 'ANN'")
    user.click_button("Yes, I approve")
    site.oauth_client.redeem_code(user.get_redirect_params()["code"])
    assert "wordpress:ann," in run_command("mcpman", "token", "list")


@pytest.mark.parametrize("has_javascript", [True, False])
def test_denial_in_wordpress_redirects_with_access_denied(site, has_javascript):
    site.start_mcpman()
    user = site.create_user(java_script_enabled=has_javascript)
    user.authorize_in_wordpress(site.oauth_client.consent_url, "No, I do not approve")
    assert user.get_redirect_params() == {"error": "access_denied", "state": "a&b", "iss": site.url}
    assert (site.count_passwords(), site.list_grant_files()) == (0, [])


@pytest.mark.parametrize("detected_by", ["refresh", "use"])
@pytest.mark.parametrize("change", ["$user->set_role('subscriber')", DELETE_PASSWORDS], ids=["role", "password"])
def test_changed_role_or_reported_wrong_password_revokes_the_grant(site, change, detected_by):
    # With a plugin that authenticates early, WordPress reports `incorrect_password`.
    site.wordpress.add_plugin(
        "add_filter('rest_authentication_errors', function ($result) { wp_get_current_user(); return $result; });"
    )
    site.start_mcpman(limits='sign_in_recheck = "2s"' if detected_by == "use" else 'sign_in_recheck = "1h"')
    grant = site.sign_in()
    assert grant.get_status() == 200
    site.run_php_with_user("ann", change)
    if detected_by == "refresh":
        assert (grant.get_status(), grant.refresh_tokens()) == (200, 400)
    wait_until(lambda: grant.get_status() == 401, 4)
    assert (site.count_passwords(), site.list_grant_files()) == (0, [])


def test_deleted_password_blocks_the_grant_and_ends_it_after_the_rejection_timeout(site):
    site.start_mcpman(limits='sign_in_recheck = "1s"\nsession_idle = "1s"')
    user = site.create_user()
    grant = site.sign_in(user)
    site.run_php_with_user("ann", DELETE_PASSWORDS)
    wait_until(lambda: grant.get_status() == 503, 4)
    wait_until(lambda: grant.get_status() == 401)
    assert (grant.refresh_tokens(), len(site.list_grant_files())) == (400, 1)
    # The user's next password proves that the first one is deleted.
    user.page.context.clear_cookies()
    new_grant = site.sign_in(user)
    wait_until(lambda: [file.stem for file in site.list_grant_files()] == [new_grant.id])


@pytest.mark.parametrize(
    "plugin",
    [
        "unset($_SERVER['PHP_AUTH_USER'], $_SERVER['PHP_AUTH_PW'], $_SERVER['HTTP_AUTHORIZATION']);",
        "add_filter('wp_is_application_passwords_available', '__return_false');",
    ],
    ids=["header-dropped", "passwords-disabled"],
)
def test_temporary_401_preserves_grants_and_defers_password_deletion(site, plugin):
    site.start_mcpman(limits='sign_in_recheck = "2s"\nsession_idle = "1s"')
    active_grant, revoked_grant = site.sign_in(), site.sign_in(site.create_user(login="bob"))
    site.wordpress.add_plugin(f"if (get_option('is_broken')) {{ {plugin} }}")
    site.wordpress.run_php("update_option('is_broken', 1)")
    wait_until(lambda: active_grant.get_status() == 503, 5)
    assert (active_grant.refresh_tokens(), active_grant.get_status()) == (200, 503)
    run_command("mcpman", "token", "revoke", revoked_grant.id)
    assert (revoked_grant.get_status(), site.count_passwords("bob")) == (401, 1)
    site.wordpress.run_php("delete_option('is_broken')")
    assert active_grant.get_status() == 200
    wait_until(lambda: len(site.list_grant_files()) == 1)
    assert (site.count_passwords("ann"), site.count_passwords("bob")) == (1, 0)


@pytest.mark.parametrize("revoked_by", ["operator", "client"])
def test_revoking_deletes_the_password(site, revoked_by):
    site.start_mcpman()
    grant = site.sign_in()
    if revoked_by == "operator":
        run_command("mcpman", "token", "revoke", "wordpress:ann")
    else:
        assert site.oauth_client.post_to_endpoint("revoke", urlencode({"token": grant.tokens["refresh_token"]})) == (
            200,
            {},
        )
    assert (site.count_passwords(), site.list_grant_files(), grant.get_status()) == (0, [], 401)


def test_idle_grant_expires_and_its_password_is_deleted(site):
    site.start_mcpman(limits='grant_idle = "2s"\naccess_token_life = "1s"')
    grant = site.sign_in()
    wait_until(lambda: not site.list_grant_files())
    assert (site.count_passwords(), grant.refresh_tokens()) == (0, 400)


def test_expiry_of_an_unredeemed_code_deletes_its_password(site):
    # This limit only makes the sweep frequent.
    site.start_mcpman(limits='session_idle = "1s"')
    site.obtain_code(site.create_user())
    [file] = site.list_grant_files()
    record = json.loads(file.read_text())
    # Simulates two minutes of elapsed time.
    file.write_text(json.dumps(record | {"expires": record["expires"] - 120}))
    wait_until(lambda: not site.list_grant_files())
    assert site.count_passwords() == 0


def test_wordpress_outage_preserves_grants_and_defers_password_deletion(site):
    site.start_mcpman(limits='sign_in_recheck = "1s"\nsession_idle = "1s"')
    active_grant, revoked_grant = site.sign_in(), site.sign_in(site.create_user(login="bob"))
    maintenance = DOCUMENT_ROOT / ".maintenance"
    maintenance.write_text("<?php $upgrading = time();")
    try:
        wait_until(lambda: active_grant.get_status() == 503, 4)
        assert (active_grant.refresh_tokens(), active_grant.get_status()) == (200, 503)
        run_command("mcpman", "token", "revoke", revoked_grant.id)
        assert revoked_grant.get_status() == 401
    finally:
        maintenance.unlink()
    assert (active_grant.get_status(), active_grant.refresh_tokens()) == (200, 200)
    wait_until(lambda: len(site.list_grant_files()) == 1)
    assert (site.count_passwords("ann"), site.count_passwords("bob")) == (1, 0)


def test_sign_in_rate_limit_applies_per_ip_address(site):
    site.start_mcpman(limits='sign_in_rate = "10/h"')

    def request_from_other_address():
        with Client() as client:
            client.connection.source_address = ("127.0.0.2", 0)
            return client.send_http(method="GET", path="/mcp/oauth/authorize").status

    assert [request_from_other_address() for _ in range(15)] == [400] * 10 + [429] * 5
    assert site.sign_in().get_status() == 200


def test_stored_grant_in_format_1_still_authenticates_its_user(site):
    """The fixture's sealed password belongs to user 3, and its access token has the secret `secret`."""
    site.start_mcpman()
    site.create_user()
    stored = "[['uuid' => wp_generate_uuid4(), 'name' => 'x', 'password' => wp_hash_password($password)]]"
    site.wordpress.run_php(f"update_user_meta(3, '_application_passwords', {stored})", password="FIXTUREPASSWORD")
    shutil.copytree(SYSTEM_TESTS / "wordpress/state-1", daemon.STATE_DIRECTORY, dirs_exist_ok=True)
    run_command("chown", "-R", "mcpman:", daemon.STATE_DIRECTORY)
    grant = Grant(site.oauth_client, {"access_token": "mcpman_grant-1.secret"})
    assert "DRAFT-MARKER" in get_text(grant.call_tool("get_post", id=1301))
