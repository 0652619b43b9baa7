"""The change that `mcpman demo` proposes, on its review page."""

import re

from test_changes import submit_review_token

from support.client import Client
from support.process import Server, wait_until


def test_the_proposed_edit_is_approved_and_undone(enter_context, open_browser):
    demo = enter_context(Server("mcpman", "demo", address=8765))
    wait_until(lambda: "claude mcp add" in demo.log)
    assert "[-streams-]{+plays+}" in demo.log
    page_url, review_token = re.search(r"open (\S+) and paste this token:\s+(\S+)", demo.log).groups()
    client = enter_context(Client(re.search(r"Bearer ([^']+)", demo.log)[1], page_url.removesuffix("/changes")))

    def get_summary():
        return client.call_tool("get_entity_details", id=453)["structuredContent"]["summary"]

    old_summary, user = get_summary(), open_browser()
    user.page.goto(page_url)
    submit_review_token(user, review_token)
    user.click_button("Approve")
    wait_until(lambda: get_summary() == "Records, converts, filters and plays audio and video" != old_summary)
    user.click_button("Undo")
    user.click_button("Approve")
    wait_until(lambda: get_summary() == old_summary)
