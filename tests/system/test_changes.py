"""Pending changes and the journal, with Apache, official clients, Chromium and faults."""

import contextlib
import http.client
import itertools
import json
import random
import re
import time

import pytest

from support import REPOSITORY, daemon, sdk_clients, web
from support.client import Client
from support.concurrency import run_in_background
from support.daemon import STATE_DIRECTORY, Daemon
from support.mock_api import MockApi
from support.oauth import OAuthClient
from support.process import run_command
from support.redis import PLAIN_URL, STORE_CONFIG
from support.timing import assert_best_of_five, measure_seconds

DIRECT_URL = "http://127.0.0.1:8765/mcp"
REVIEW_URL = f"{web.MCP_URL}/changes"
SCREENSHOT_DIRECTORY = REPOSITORY / "target/system/screenshots"
STORED_CHANGE = json.loads((REPOSITORY / "tests/product/changes/format-1.json").read_text())
CONFIG = f"""
[server]
name = "Example Shop"
url = "{web.MCP_URL}"
changes = true

[limits]
rate = "off"

[sources.api]
kind = "http"
url = "http://127.0.0.1:8080"
writes = true

[tools.delete_order]
description = "Deletes an order."
source = "api"
method = "DELETE"
path = "orders/{{id}}"
params.id = {{ type = "integer" }}
params.reason = {{ type = "string", optional = true }}

[tools.add_order]
description = "Adds an order."
source = "api"
method = "POST"
path = "orders/{{id}}"
params.id = {{ type = "integer" }}
"""
SIGN_IN_CONFIG = f"""
[access]
sign_in = "site"
sign_in_tools = ["delete_order"]

[sources.site]
kind = "wordpress"
url = "{web.SITE_URL}"
"""


@pytest.fixture
def received_requests(enter_context):
    """The upstream's log. It responds to /orders/STATUS with that status, if it is an error."""
    requests = []

    def respond(request):
        requests.append(f"{request.method} {request.target}")
        time.sleep(0.01)
        status = {"/orders/409": 409, "/orders/503": 503}.get(request.target, 200)
        return status, {"deleted": True} if status == 200 else {"message": "The order is being shipped"}

    enter_context(MockApi(respond, ("127.0.0.1", 8080)))
    return requests


def list_changes(*flags):
    return json.loads(run_command("mcpman", "changes", "list", "--json", *flags))


def get_review_link(result):
    assert result["isError"], result
    return re.search(r"https://\S+", result["content"][0]["text"])[0]


def submit_review_token(user, token):
    user.page.get_by_label("a token").fill(token)
    user.page.keyboard.press("Enter")
    user.page.get_by_role("button", name="Sign out").wait_for()


def consent_with_write_access(site, user, token):
    """Signs in with WordPress if `token` is None. Returns the access token."""
    oauth_client = OAuthClient(web.MCP_URL, site.redirect_uri)
    user.page.goto(oauth_client.consent_url)
    user.page.get_by_label("Make changes too").check()
    if token:
        user.page.get_by_label("a token from").fill(token)
        user.page.keyboard.press("Enter")
    else:
        sign_in_with_wordpress(user)
    return oauth_client.redeem_code(user.get_redirect_params()["code"]).tokens["access_token"]


def sign_in_with_wordpress(user):
    user.click_button("Sign in with WordPress")
    user.page.wait_for_url("**/wp-login.php*")
    user.submit_login_form()
    user.click_button("Yes, I approve")


@pytest.mark.parametrize(
    ("client", "mode", "consent", "review"),
    [
        ("typescript-1", "legacy", "token", "same browser"),
        ("typescript-2", "auto", "token", "token"),
        ("python", "auto", "wordpress", "same browser"),
        ("typescript-2", "auto", "wordpress", "wordpress"),
        ("python", "legacy", None, "approve token"),
    ],
)
def test_official_client_proposes_and_a_person_approves(site, received_requests, client, mode, consent, review):
    site.start_daemon(CONFIG + SIGN_IN_CONFIG)
    user, token = site.create_user(), daemon.add_token("person", "--write")
    bearer = consent_with_write_access(site, user, token if consent == "token" else None) if consent else token

    def call_tool(tool, arguments):
        return sdk_clients.list_and_call(client, mode, [web.MCP_URL], tool, arguments, bearer)["result"]

    link = get_review_link(call_tool("delete_order", {"id": 7}))
    if review != "same browser":
        user = site.open_browser(user.login)
    user.page.goto(link)
    if review == "wordpress":
        sign_in_with_wordpress(user)
    elif review != "same browser":
        submit_review_token(user, token if review == "token" else daemon.add_token("approver", "--approve"))
    user.page.get_by_role("heading", name="DELETE /orders/7").wait_for()
    assert (user.page.url, received_requests) == (link, [])
    # Only the grant's Application Password remains.
    assert site.count_passwords() == (consent == "wordpress")

    user.page.get_by_role("button", name="Approve").focus()
    user.page.keyboard.press("Enter")
    user.page.locator(".state.applied").wait_for()
    user.page.reload()
    assert received_requests == ["DELETE /orders/7"]
    (change,) = call_tool("list_changes", {})["structuredContent"]["changes"]
    assert (change["state"], change["outcome"]) == ("applied", '{"deleted":true}')


def test_another_wordpress_user_cannot_review_and_a_revoked_grant_cannot_run(site, received_requests):
    site.start_daemon(CONFIG + SIGN_IN_CONFIG)
    with Client(consent_with_write_access(site, site.create_user(), None)) as client:
        link = get_review_link(client.call_tool("delete_order", id=7))
    other_user = site.create_user("administrator", "other")
    other_user.page.goto(link)
    sign_in_with_wordpress(other_user)
    assert "no such change" in other_user.page.get_by_role("alert").inner_text()
    run_command("mcpman", "token", "revoke", "wordpress:ann")
    assert "revoked" in run_command("sh", "-c", f"mcpman changes approve {link.split('/')[-1]} 2>&1", status=1)
    assert received_requests == []


def test_a_script_on_the_same_origin_cannot_read_the_page(start_web_server, start_daemon, open_browser):
    start_web_server()
    start_daemon(CONFIG)
    user = open_browser()
    user.page.goto(REVIEW_URL)
    submit_review_token(user, daemon.add_token("approver", "--approve"))
    user.page.goto(f"{web.MCP_URL}/health")
    assert user.page.evaluate("async (url) => (await fetch(url)).status", REVIEW_URL) == 403
    with user.page.expect_popup() as popup:
        user.page.evaluate("(url) => { window.popup = open(url); }", REVIEW_URL)
    popup.value.get_by_role("button", name="Sign out").wait_for()
    assert user.page.evaluate("window.popup.closed")


def store_change(index, **fields):
    """Writes a record as the daemon would. A higher `index` is newer."""
    change_id = f"{int(time.time() * 1000) - 1_000_000 + index:011x}aaaa{index:08x}"
    (STATE_DIRECTORY / f"changes/{change_id}.json").write_text(json.dumps(STORED_CHANGE | {"id": change_id} | fields))
    return change_id


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1100, "light")])
def test_every_state_fits_the_screen(start_web_server, start_daemon, received_requests, open_browser, width, scheme):
    start_web_server()
    start_daemon(CONFIG)
    user = open_browser(viewport={"width": width, "height": 600}, color_scheme=scheme)

    def check_page(name, expected_text):
        user.page.get_by_text(expected_text).first.wait_for()
        assert user.page.evaluate("document.documentElement.scrollWidth") <= width
        user.page.screenshot(path=SCREENSHOT_DIRECTORY / f"changes-{name}-{width}.png", full_page=True)

    user.page.goto(REVIEW_URL)
    check_page("sign-in", "Sign in to approve")
    submit_review_token(user, daemon.add_token("phone", "--approve"))
    check_page("empty", "Nothing is waiting")
    with Client(daemon.add_token("assistant", "--write")) as client:
        for arguments in {"id": 7, "reason": "A duplicate of order 6"}, {"id": 409}, {"id": 503}:
            client.call_tool("delete_order", **arguments)
    paragraph = "Our shop is beside the station, and there is parking behind it. " * 6
    old, new = (f"{paragraph}We open at {hours}. {paragraph}" for hours in ("nine on weekdays", "ten every day"))
    fields = [{"name": "content", "old": old, "new": new}, {"name": "status", "old": "draft", "new": "publish"}]
    objects = [STORED_CHANGE["objects"][0] | {"fields": fields}]
    conflict = "What this call would change is no longer what was shown, so it did not run."
    stored_ids = [
        store_change(0, objects=objects),
        store_change(1, state="pending", deadline=0, reviewer=None),
        store_change(2, state="failed", outcome=conflict, summary="W" * 200),
        store_change(3, state="rejected", outcome=None, objects=[]),
        store_change(4, state="unknown", outcome=None, deadline=0),
        store_change(5, state="undone", undone_by="0"),
    ]
    user.page.reload()
    check_page("pending", "Approve all 3")
    user.click_button("Approve all 3")
    check_page("outcomes", "may have happened")
    assert user.page.locator(".state").all_inner_texts() == ["Applied", "Failed", "Unknown"]
    user.page.goto(f"{REVIEW_URL}?ids={'+'.join(stored_ids)}")
    check_page("stored", "Nobody approved it in time")
    user.page.get_by_role("button", name="Undo").first.click()
    check_page("undo-refused", "has no tool")
    pending_id = store_change(6, state="pending", deadline=2**40, objects=objects, reviewer=None, outcome=None)
    user.page.goto(f"{REVIEW_URL}/{pending_id}")
    check_page("diff", "unchanged characters")


@pytest.mark.parametrize("store", ["", STORE_CONFIG], ids=["files", "redis"])
def test_every_write_that_reached_the_upstream_is_recorded_despite_sigkill(store, redis, received_requests):
    daemon.write_config(CONFIG + store, {"REDIS_URL": PLAIN_URL})
    token, random_generator, order_ids = daemon.add_token("writer", "--write"), random.Random(13), itertools.count(1000)

    def write_until_killed(_index):
        with contextlib.suppress(ConnectionError, http.client.HTTPException), Client(token, DIRECT_URL) as client:
            for _ in range(1000):
                client.call_tool("add_order", id=next(order_ids))

    for _ in range(12):
        with Daemon("--http", "127.0.0.1:8765", address=8765) as mcpman, run_in_background(4, write_until_killed):
            time.sleep(random_generator.uniform(0.1, 0.6))
            mcpman.process.kill()
    states = {change["summary"]: change["state"] for change in list_changes("--limit", "100000")}
    print(f"measured: {len(received_requests)} writes, {list(states.values()).count('unknown')} unknown")
    assert set(states.values()) == {"applied", "unknown"}
    assert len(set(received_requests)) == len(received_requests) and set(received_requests) <= set(states)
    assert {summary for summary, state in states.items() if state == "applied"} <= set(received_requests)


def test_no_write_is_sent_while_the_disk_is_full(small_disk, received_requests, enter_context):
    daemon.write_config(CONFIG)
    enter_context(Daemon("--http", "127.0.0.1:8765", address=8765))
    client = enter_context(Client(daemon.add_token("writer", "--write"), DIRECT_URL))
    pending_id = get_review_link(client.call_tool("delete_order", id=1)).split("/")[-1]
    filler_file = STATE_DIRECTORY / "filler"
    with pytest.raises(OSError, match="No space"):
        filler_file.write_bytes(bytes(1 << 20))
    assert "was not sent" in client.call_tool("add_order", id=2)["content"][0]["text"]
    run_command("mcpman", "changes", "approve", pending_id, status=1)
    assert received_requests == []
    filler_file.unlink()
    run_command("mcpman", "changes", "approve", pending_id)
    assert received_requests == ["DELETE /orders/1"]


def test_the_page_and_the_list_stay_quick_with_100000_records(start_web_server, start_daemon, open_browser):
    start_web_server()
    start_daemon(CONFIG)
    user = open_browser()
    user.page.goto(REVIEW_URL)
    submit_review_token(user, daemon.add_token("approver", "--approve"))
    (STATE_DIRECTORY / "changes").mkdir()
    newest_id = [store_change(index) for index in range(100_000)][-1]

    def measure_durations():
        return {"page": measure_seconds(user.page.reload), "list": measure_seconds(list_changes)}

    assert_best_of_five(measure_durations, page=2, list=2)
    assert user.page.locator(".history a").first.get_attribute("href").endswith(newest_id)
