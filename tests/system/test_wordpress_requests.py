"""How many requests each job sends to WordPress, whose time dominates that of a call."""

import base64

import pytest

from support import daemon
from support.client import Client
from support.generated_config import GeneratedConfig, build_png, build_text_edit


@pytest.fixture
def call_tool(tmp_path, mutable_wordpress, start_daemon, start_web_server, enter_context):
    site = GeneratedConfig(tmp_path, mutable_wordpress, "--publish")
    config = site.read_service_config().replace("writes = true", "writes = true\nconfirm = false")
    start_daemon(config + '[limits]\nrate = "off"\n', site.env)
    start_web_server("event")
    client = enter_context(Client(daemon.add_token("writer", "--write")))

    def call_for_data(tool, /, **arguments):
        result = client.call_tool(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    return call_for_data


def test_each_job_sends_few_requests_when_warm(call_tool, mutable_wordpress):
    def call_counted(expected_count, tool, /, **arguments):
        with mutable_wordpress.record_requests() as requests:
            result = call_tool(tool, **arguments)
        # The password is checked once a minute.
        requests = [request for request in requests if "users/me" not in request]
        assert len(requests) == expected_count, (tool, requests)
        return result

    comment_ids = [mutable_wordpress.add_comment(False) for _ in range(3)]
    call_counted(5, "search_posts", per_page=30)
    post = call_counted(1, "get_post", id=1300)
    assert (post["author"], post["terms"]["categories"]) == ("mcp", ["Video"])
    ids = [item["id"] for item in call_counted(1, "search_posts", search="tricks", per_page=40)["items"]]
    call_counted(2, "search_posts", author="mcp")
    call_counted(1, "search_posts", author="mcp", page=2)
    (page,) = call_counted(2, "search", query="Sample")["results"]
    call_tool("get_page", id=2)
    call_counted(1, "fetch", id=page["id"])
    call_counted(2, "fetch", id=post["link"])

    call_counted(2, "search_drafts")
    call_counted(1, "get_blocks", id=2)
    edited = call_counted(5, "edit_post", id=1001, edits=build_text_edit("Step 1", "Stage 1"))
    call_counted(5, "undo_change", id=edited["change_id"])
    call_counted(1, "create_draft", title="a", markdown="b")
    call_counted(1, "upload_media", filename="a.png", base64=base64.b64encode(build_png()).decode())
    # Each object is read again just before it is written.
    call_counted(1 + 2 * 3, "moderate_comments", ids=comment_ids, status="approved")
    call_counted(2, "reply_to_comment", id=comment_ids[0], markdown="Yes")
    retagged = call_counted(5 + 2 * 40, "update_posts", ids=ids, remove_terms=[{"taxonomy": "tags", "name": "howto"}])
    call_counted(2 + 2 * 40, "undo_change", id=retagged["change_id"])


def test_names_that_an_outage_withheld_are_not_cached(call_tool, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_filter('rest_pre_dispatch', fn($result, $server, $request) =>
        $request->get_route() == '/wp/v2/tags' && add_option('has_failed', 1)
            ? new WP_Error('busy', 'Busy.', ['status' => 503]) : $result, 10, 3);""")
    post = call_tool("get_post", id=1001)
    assert post["terms"]["tags"] == post["tags"]
    assert call_tool("get_post", id=1001)["terms"]["tags"] == ["H.264", "howto"]


def test_cached_names_of_one_signed_in_user_are_not_shown_to_another(site):
    site.start_mcpman(edit_config=lambda config: config.replace("[access]", '[access]\nroles = ["editor", "author"]'))
    editor, author = site.sign_in(), site.sign_in(site.create_user("author", "bob"))
    # A file is as private as the post that it was uploaded to.
    site.wordpress.run_php("""$id = wp_insert_attachment(['post_mime_type' => 'image/png'], 'secret.png', 1302);
        update_post_meta(1001, '_thumbnail_id', $id)""")
    assert "secret.png" in str(editor.call_tool("get_post", id=1001))
    result = author.call_tool("get_post", id=1001)
    assert not result["isError"] and "secret.png" not in str(result)
