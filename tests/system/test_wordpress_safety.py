"""What the editing tools refuse, report and leave alone: bad input, concurrent edits and WordPress's roles."""

import json

import pytest

from support import daemon, web
from support.client import Client
from support.generated_config import GeneratedConfig, build_text_edit, format_paragraph
from support.process import run_command

CHECKSUM_QUERY = "CHECKSUM TABLE wp_posts, wp_terms, wp_term_relationships, wp_comments"
NEW_TAG = [{"taxonomy": "tags", "name": "Brand new"}]


@pytest.fixture
def site(tmp_path, mutable_wordpress):
    return GeneratedConfig(tmp_path, mutable_wordpress, "--publish")


def test_bad_input_is_named_and_nothing_is_written(site, mutable_wordpress):
    before = mutable_wordpress.run_sql(CHECKSUM_QUERY)
    two_edits = build_text_edit("Step 1", "One") + build_text_edit("absent", "x")
    for tool, arguments, expected in [
        ("create_draft", {"title": "a", "content": "## Hello"}, "`markdown`"),
        ("create_draft", {"title": "a", "tags": [999999]}, "999999"),
        ("create_draft", {"title": "a", "add_terms": NEW_TAG}, "no term"),
        ("create_draft", {"title": "a", "type": "attachment"}, "must be one of"),
        ("create_draft", {"title": "a", "type": "page", "categories": [1]}, "has no categories"),
        ("update_draft", {"id": 1301, "content": ""}, "`version`"),
        ("edit_post", {"id": 1001, "edits": build_text_edit("Step", "x")}, "matches 4 times"),
        ("edit_post", {"id": 1001, "edits": two_edits}, "edits[1]"),
        ("edit_post", {"id": 1001, "edits": [{"op": "delete", "path": "0"}]}, "`version`"),
        ("edit_post", {"id": 1001, "edits": [{"op": "delete"}]}, "`path`"),
        ("update_posts", {"ids": [1001, 999999], "add_terms": NEW_TAG}, "999999"),
        ("update_posts", {"ids": [1001, 2], "add_terms": NEW_TAG}, "no field `tags`"),
        ("update_posts", {"ids": [1001], "meta": {"unregistered": 1}}, "meta.unregistered"),
        ("update_posts", {"ids": [2], "parent": 1001}, "same type"),
        ("update_posts", {"ids": [2], "parent": 2}, "same type"),
        ("update_posts", {"ids": [1001], "featured_media": 1002}, "no image"),
        ("update_posts", {"ids": [1301], "status": "future", "date": "2020-01-01"}, "not in the future"),
        ("update_posts", {"ids": [1301], "date": "tomorrow"}, "`date`"),
        ("upload_media", {"filename": "a.exe", "base64": "TVo="}, "not allowed to upload"),
        ("upload_media", {"filename": "a.HTML", "base64": "YQ=="}, "would run"),
        ("upload_media", {"filename": "a.js", "base64": "YQ=="}, "would run"),
        ("edit_post", {"id": 1001, "edits": build_text_edit("Step 1", "**Step 1**")}, "formatting"),
        ("upload_media", {"filename": "a.png", "base64": "?"}, "Base64"),
        ("upload_media", {"filename": "a.png", "url": "http://wp.example.com/a.png"}, "https://"),
        ("upload_media", {"filename": "a.png", "url": f"{mutable_wordpress.url}/a.png"}, "no public address"),
        ("moderate_comments", {"ids": [999999], "status": "spam"}, "999999"),
    ]:
        message = site.call_for_error(tool, **arguments)
        assert expected in message and "may have happened" not in message, (tool, arguments)
    assert mutable_wordpress.run_sql(CHECKSUM_QUERY) == before


def test_stale_version_is_a_conflict(site, mutable_wordpress):
    version = site.call_tool("get_draft", id=1301)["version"]
    mutable_wordpress.save_post(1301, content="A person's paragraph")
    assert "Conflict" in site.call_for_error("update_draft", id=1301, markdown="Ours", version=version)
    assert "Conflict" in site.call_for_error(
        "edit_post", id=1301, edits=[{"op": "delete", "path": "0"}], version=version
    )
    assert mutable_wordpress.get_post(1301)["content"] == "A person's paragraph"


@pytest.mark.parametrize(
    "saved_fields",
    [{"post_status": "publish", "post_content": "Theirs"}, {"post_status": "publish"}, {"post_content": "Theirs"}],
)
def test_save_between_the_last_read_and_the_write_stands(site, mutable_wordpress, saved_fields):
    # Saves once, as the request that writes arrives.
    mutable_wordpress.add_plugin(f"""add_action('rest_api_init', function () {{
        if ($_SERVER['REQUEST_METHOD'] == 'POST' && add_option('has_saved', 1))
            wp_update_post(['ID' => 1301] + json_decode('{json.dumps(saved_fields)}', true));
    }});""")
    version = site.call_tool("get_draft", id=1301)["version"]
    message = site.call_for_error("update_draft", id=1301, markdown="Ours", title="Our title", version=version)
    assert "their version stands" in message
    post = mutable_wordpress.get_post(1301)
    expected = {"post_title": "Draft 초안", "post_status": "draft", "post_content": "DRAFT-MARKER"} | saved_fields
    assert {name: post[name.removeprefix("post_")] for name in expected} == expected


def test_failure_to_list_revisions_is_not_taken_for_a_concurrent_save(site, mutable_wordpress):
    for content in "V1", "V2", "V3":
        mutable_wordpress.save_post(1301, content=content)
    mutable_wordpress.add_plugin("""add_filter('rest_pre_dispatch', fn($result, $server, $request) =>
        str_ends_with($request->get_route(), '/revisions') && add_option('has_failed', 1)
            ? new WP_Error('busy', 'Busy.', ['status' => 503]) : $result, 10, 3);""")
    site.call_tool("edit_post", id=1301, edits=build_text_edit("V3", "V4"))
    assert mutable_wordpress.get_post(1301)["content"] == "V4"


def test_replaced_draft_is_restored_unless_it_was_modified_since(site, mutable_wordpress):
    draft = site.call_tool("create_draft", title="a", content="V1")
    emptied = site.call_tool("update_draft", id=draft["id"], content="", version=draft["version"])
    site.undo_changes(emptied)
    assert mutable_wordpress.get_post(draft["id"])["content"] == "V1"
    replaced = site.call_tool("update_draft", id=draft["id"], content="V2", version=draft["version"])
    mutable_wordpress.save_post(draft["id"], content="V3")
    assert 'content is now "V3"' in site.call_for_error("undo_change", id=replaced["change_id"])
    assert mutable_wordpress.get_post(draft["id"])["content"] == "V3"


def test_undo_keeps_a_new_term_that_another_draft_uses(site, mutable_wordpress):
    result = site.call_tool("update_posts", ids=[1001], add_terms=NEW_TAG)
    site.call_tool("update_draft", id=1301, add_terms=NEW_TAG)
    site.undo_changes(result)
    assert site.call_tool("get_draft", id=1301)["tags"] == [result["created_terms"][0]["id"]]


def test_author_changes_only_own_posts_and_learns_what_was_dropped(site, mutable_wordpress):
    author_id = site.switch_user(mutable_wordpress, "author")
    iframe = '<iframe src="https://example.com/map"></iframe>'
    draft = site.call_tool("create_draft", title="a", markdown=f"![a](/a.png?a&b)\n\n---\n\n{iframe}")
    assert draft["warnings"] == [
        'WordPress removed or altered this in `content`: <iframe src="https://example.com/map">'
    ]
    assert site.call_tool("update_posts", ids=[draft["id"]], status="publish")["results"][0]["status"] == "publish"

    post_id = mutable_wordpress.add_post(author=author_id, content=format_paragraph("teh") + iframe)
    before = mutable_wordpress.run_sql(CHECKSUM_QUERY)
    assert "<iframe>" in site.call_for_error("edit_post", id=post_id, edits=build_text_edit("teh", "the"))
    assert "<iframe>" in site.call_for_error("update_posts", ids=[post_id], title="b")
    assert "not allowed" in site.call_for_error("edit_post", id=1001, edits=build_text_edit("Step 1", "x"))
    assert "not allowed" in site.call_for_error("update_posts", ids=[draft["id"], 1001], title="b")
    category = [{"taxonomy": "categories", "name": "New"}]
    assert "create terms" in site.call_for_error("update_posts", ids=[draft["id"]], add_terms=category)
    assert mutable_wordpress.run_sql(CHECKSUM_QUERY) == before


def test_contributor_submits_but_cannot_publish_or_upload(site, mutable_wordpress):
    site.switch_user(mutable_wordpress, "contributor")
    assert site.call_tool("search_drafts") == {"total": 0, "more": False, "items": []}
    draft_id = site.call_tool("create_draft", title="a", markdown="Text")["id"]
    site.call_tool("update_posts", ids=[draft_id], status="pending")
    assert site.call_tool("search_drafts")["total"] == 1
    before = mutable_wordpress.run_sql(CHECKSUM_QUERY)
    assert "to publish" in site.call_for_error("update_posts", ids=[draft_id], status="publish", add_terms=NEW_TAG)
    assert "not allowed" in site.call_for_error("upload_media", filename="a.txt", base64="YQ==")
    assert "not allowed" in site.call_for_error("get_draft", id=1301)
    assert mutable_wordpress.run_sql(CHECKSUM_QUERY) == before


def test_drafts_group_changes_nothing_that_a_visitor_sees(tmp_path, mutable_wordpress):
    def fetch_public_state():
        routes = "posts", "pages", "tags", "categories", "media", "comments", "users", "navigation", "search"
        return [run_command("curl", "-s", f"{mutable_wordpress.url}/?rest_route=/wp/v2/{route}") for route in routes]

    site = GeneratedConfig(tmp_path, mutable_wordpress, "--publish")
    earlier_change = site.call_tool("edit_post", id=1300, edits=[{"op": "insert", "markdown": "Public"}])
    site = GeneratedConfig(tmp_path, mutable_wordpress, "--write")
    password = mutable_wordpress.add_application_password("admin")
    site.env |= {"STDT_REST_USERNAME": "admin", "STDT_REST_APPLICATION_PASSWORD": password}
    tools = json.loads(site.run_mcpman("tools"))["tools"]
    write_tools = {tool["name"] for tool in tools if not tool["annotations"]["readOnlyHint"]}
    assert write_tools == {"create_draft", "update_draft", "edit_post", "undo_change"}
    scheduled_id = mutable_wordpress.add_post(status="future", date="2099-01-01 00:00:00")
    before, append = fetch_public_state(), [{"op": "insert", "markdown": "[a](/a)"}]

    # WordPress 6.1 lets nobody trash a draft of this type, so it stays.
    site.call_tool("create_draft", title="a", type="wp_block")
    for post_type in "post", "page", "wp_navigation":
        draft = site.call_tool("create_draft", title="a", type=post_type)
        renamed = site.call_tool("update_draft", id=draft["id"], title="b")
        site.undo_changes(draft, renamed, site.call_tool("edit_post", id=draft["id"], edits=append))
    site.call_tool("update_draft", id=1301, categories=[1], add_terms=[{"taxonomy": "tags", "name": "howto"}])
    for post_id in 1300, 2, scheduled_id:
        assert "Only drafts" in site.call_for_error("edit_post", id=post_id, edits=append)
    assert '"publish"' in site.call_for_error("undo_change", id=earlier_change["change_id"])
    assert fetch_public_state() == before

    edited = site.call_tool("edit_post", id=1301, edits=append)
    mutable_wordpress.save_post(1301, status="publish")
    assert "status is now" in site.call_for_error("undo_change", id=edited["change_id"])


def test_visible_change_awaits_approval_and_shows_its_text(
    site, mutable_wordpress, start_daemon, start_web_server, enter_context
):
    site.append_toml("[tools.search_comments]\ncache = '1min'")
    start_daemon(site.read_service_config(), site.env)
    start_web_server("event")
    writer, reader = (enter_context(Client(daemon.add_token(*flags))) for flags in (["writer", "--write"], ["reader"]))
    assert not writer.call_tool("search_comments", status="hold")["isError"]
    assert "write access" in reader.call_tool("search_comments", status="hold")["content"][0]["text"]
    assert not writer.call_tool("update_posts", ids=[1301], title="Still a draft")["isError"]
    assert writer.call_tool("edit_post", id=1001, edits=build_text_edit("Step 1", "Stage 1"))["isError"]
    assert writer.call_tool("update_posts", ids=[1301], status="future", date="2099-01-01", add_terms=NEW_TAG)[
        "isError"
    ]
    assert "Stage" not in mutable_wordpress.get_post(1001)["content"]

    changes = json.loads(run_command("mcpman", "changes", "list", "--json"))
    pending_ids = {change["tool"]: change["id"] for change in changes if change["state"] == "pending"}
    assert "[-Step-]{+Stage+}" in run_command("mcpman", "changes", "show", pending_ids["edit_post"])
    assert "Brand new" in run_command("mcpman", "changes", "show", pending_ids["update_posts"])
    for change_id in pending_ids.values():
        run_command("mcpman", "changes", "approve", change_id)
    assert "Stage 1" in mutable_wordpress.get_post(1001)["content"]
    assert mutable_wordpress.get_post(1301)["status"] == "future"


def test_token_does_not_see_tools_that_need_a_signed_in_user(
    tmp_path, wordpress, start_daemon, start_web_server, enter_context
):
    config = GeneratedConfig(tmp_path, wordpress, "--sign-in", "--publish").file.read_text()
    start_daemon(config.replace("# state_dir", "state_dir").replace(f"{wordpress.url}/mcp", web.MCP_URL))
    start_web_server("event")
    client = enter_context(Client(daemon.add_token("writer", "--write")))
    names = {tool["name"] for tool in client.fetch_result("tools/list")["tools"]}
    assert "search_posts" in names and not names & {"get_draft", "create_draft", "update_posts", "upload_media"}
