"""What WordPress does beyond a request, and what others did since: no write or undo may lose it, or hide it."""

import base64
import json

import pytest

from support import daemon
from support.client import Client
from support.generated_config import GeneratedConfig, build_png, build_text_edit, format_paragraph
from support.process import run_command

NEW_TAG = [{"taxonomy": "tags", "name": "Brand new"}]
FAILING_ROUTE_PLUGIN = """add_filter('rest_pre_dispatch', fn($result, $server, $request) =>
    get_option('failing_request') == $request->get_method() . ' ' . $request->get_route()
        ? new WP_Error('failed', 'Failed.', ['status' => (int) get_option('failing_status')]) : $result, 10, 3);"""


@pytest.fixture
def site(tmp_path, mutable_wordpress):
    mutable_wordpress.add_plugin(FAILING_ROUTE_PLUGIN)
    return GeneratedConfig(tmp_path, mutable_wordpress, "--publish")


@pytest.fixture
def writer(site, start_daemon, start_web_server, enter_context):
    """A client that cannot confirm, so that a visible change becomes pending."""
    start_daemon(site.read_service_config(), site.env)
    start_web_server("event")
    return enter_context(Client(daemon.add_token("writer", "--write")))


def set_failing_request(wordpress, request, status=403):
    code = "update_option('failing_request', $request); update_option('failing_status', $status)"
    wordpress.run_php(code, request=request, status=status)


def list_pending_ids():
    changes = json.loads(run_command("mcpman", "changes", "list", "--json"))
    return [change["id"] for change in changes if change["state"] == "pending"]


@pytest.mark.parametrize("fields", [{"title": "Renamed"}, {"status": "publish"}])
def test_refused_custom_field_leaves_nothing_written(site, mutable_wordpress, fields):
    mutable_wordpress.add_plugin("""add_action('transition_post_status', fn($new) => add_option("was_$new", 1));
        add_action('init', function () {
            foreach (['venue' => 'string', 'seats' => 'integer'] as $name => $type)
                register_post_meta('post', $name, ['show_in_rest' => true, 'single' => true, 'type' => $type]);
        });""")
    ids = [1301, mutable_wordpress.add_post(status="draft")]
    before = [site.call_tool("get_draft", id=post_id) | {"modified": None} for post_id in ids]
    meta = {"venue": "Hall 2", "seats": "many"}
    message = site.call_for_error("update_posts", ids=ids, meta=meta, add_terms=NEW_TAG, **fields)
    assert "meta.seats" in message and "may have" not in message
    assert [site.call_tool("get_draft", id=post_id) | {"modified": None} for post_id in ids] == before
    stored = mutable_wordpress.run_php("return [get_option('was_publish'), get_post_meta(1301, 'venue', true)]")
    assert stored == [False, ""] and site.call_for_ids("search_terms", taxonomy="tags", search="Brand") == []


def test_undo_that_restores_only_some_posts_can_be_repeated(site, mutable_wordpress):
    query = "SELECT object_id, term_taxonomy_id FROM wp_term_relationships ORDER BY 1, 2"
    before = mutable_wordpress.run_sql(query)
    result = site.call_tool("update_posts", ids=[1001, 1002, 1003], add_terms=NEW_TAG)
    set_failing_request(mutable_wordpress, "POST /wp/v2/posts/1002")
    assert "1 of 3 objects were not restored" in site.call_for_error("undo_change", id=result["change_id"])
    set_failing_request(mutable_wordpress, "")
    site.undo_changes(result)
    assert mutable_wordpress.run_sql(query) == before
    assert site.call_for_ids("search_terms", taxonomy="tags", search="Brand") == []


def test_protected_post_keeps_its_password(site, mutable_wordpress):
    assert "delete the password" in site.call_for_error("update_posts", ids=[1303], status="private")
    site.undo_changes(site.call_tool("update_posts", ids=[1303], status="draft"))
    assert site.call_tool("get_post", id=1303)["protected"]


def test_undo_keeps_a_file_that_somebody_uses_or_has_described(site, mutable_wordpress):
    file = site.call_tool("upload_media", filename="scope.png", base64=base64.b64encode(build_png()).decode())
    thumbnail_url = file["url"].replace(".png", "-300x200.png")
    page_id = mutable_wordpress.add_post(type="page", status="draft", content=f'<img src="{thumbnail_url}">')
    assert f"page {page_id} uses" in site.call_for_error("undo_change", id=file["change_id"])
    mutable_wordpress.save_post(page_id, content="")
    featured = site.call_tool("update_posts", ids=[1001], featured_media=file["id"])
    assert "post 1001 uses" in site.call_for_error("undo_change", id=file["change_id"])
    site.undo_changes(featured)
    captioned = site.call_tool("update_media", id=file["id"], caption="Hue")
    assert "its caption" in site.call_for_error("undo_change", id=file["change_id"])
    site.undo_changes(file, captioned)
    assert site.call_for_ids("search_media") == []


def test_undo_keeps_a_new_term_that_somebody_has_described(site, mutable_wordpress):
    result = site.call_tool("update_posts", ids=[1001], add_terms=NEW_TAG)
    term_id = result["created_terms"][0]["id"]
    mutable_wordpress.run_php("wp_update_term($id, 'post_tag', ['description' => 'An essay'])", id=term_id)
    site.undo_changes(result)
    assert site.call_for_ids("search_terms", taxonomy="tags", search="Brand") == [term_id]


def test_trash_loses_no_comment_or_pingback(site, mutable_wordpress):
    query = "SELECT comment_ID, comment_approved FROM wp_comments"
    pingback_id = [mutable_wordpress.add_comment(is_approved) for is_approved in (False, True, True)][-1]
    mutable_wordpress.run_sql(f"UPDATE wp_comments SET comment_type = 'pingback' WHERE comment_ID = {pingback_id}")
    before = mutable_wordpress.run_sql(query)
    set_failing_request(mutable_wordpress, "GET /wp/v2/comments", 503)
    assert "503" in site.call_for_error("update_posts", ids=[1001], status="trash")
    set_failing_request(mutable_wordpress, "")
    trashed = site.call_tool("update_posts", ids=[1001, 1002], status="trash")
    assert "would stay hidden" in site.call_for_error("update_posts", ids=[1001], status="publish")
    site.call_tool("update_posts", ids=[1002], status="publish")
    site.undo_changes(trashed)
    assert mutable_wordpress.run_sql(query) == before

    mutable_wordpress.run_sql("INSERT INTO wp_comments (comment_post_ID, comment_author, comment_content) "
                              "SELECT 1001, '', 'Many' FROM wp.seq_1_to_500")  # fmt: skip
    assert "more than 500 comments" in site.call_for_error("update_posts", ids=[1001], status="trash")


@pytest.mark.parametrize("status", [403, 503])
def test_past_date_is_not_scheduled_when_the_time_zone_is_unavailable(site, mutable_wordpress, status):
    code = "update_option('timezone_string', 'Asia/Seoul'); return wp_date('Y-m-d\\\\TH:i:s', time() - 3600)"
    date, post_id = mutable_wordpress.run_php(code), mutable_wordpress.add_post(status="draft")
    set_failing_request(mutable_wordpress, "GET /", status)
    site.call_for_error("update_posts", ids=[post_id], status="future", date=date)
    assert mutable_wordpress.get_post(post_id)["status"] == "draft"


def test_undo_does_not_publish_a_post_whose_scheduled_date_has_passed(site, mutable_wordpress):
    post_id = mutable_wordpress.add_post(status="future", date="2099-01-01 00:00:00")
    result = site.call_tool("update_posts", ids=[post_id], status="draft")
    mutable_wordpress.run_sql(
        f"UPDATE wp_posts SET post_date = '2020-01-01', post_date_gmt = '2020-01-01' WHERE ID = {post_id}"
    )
    assert "would publish" in site.call_for_error("undo_change", id=result["change_id"])


def test_author_neither_loses_markup_nor_misses_that_it_changed(site, mutable_wordpress):
    author_id = site.switch_user(mutable_wordpress, "author")
    for html, expected in ('<video><source src="/a.mp4"></video>', "<source>"), ('<a onclick="b()">a</a>', "onclick"):
        post_id = mutable_wordpress.add_post(author=author_id, content=format_paragraph("teh") + html)
        assert expected in site.call_for_error("edit_post", id=post_id, edits=build_text_edit("teh", "the"))
    post_ids = [
        mutable_wordpress.add_post(author=author_id, content=html)
        for html in ("<img src='/a.png'/>", '<a href="/" ping="/count">a</a>')
    ]
    unaltered, altered = site.call_tool("update_posts", ids=post_ids, title="Renamed")["results"]
    assert "warnings" not in unaltered and "altered the markup" in altered["warnings"][0]


def test_approval_to_publish_does_not_cover_a_later_edit_of_the_draft(writer, mutable_wordpress):
    assert writer.call_tool("update_posts", ids=[1301], status="publish")["isError"]
    assert not writer.call_tool("edit_post", id=1301, edits=[{"op": "insert", "markdown": "Unreviewed"}])["isError"]
    run_command("mcpman", "changes", "approve", *list_pending_ids(), status=1)
    assert mutable_wordpress.get_post(1301)["status"] == "draft"


def test_change_to_a_draft_that_moves_published_pages_awaits_approval(writer, mutable_wordpress):
    parent_id = mutable_wordpress.add_post(type="page", status="draft", name="docs")
    assert not writer.call_tool("update_posts", ids=[parent_id], slug="manual")["isError"]
    mutable_wordpress.add_post(type="page", parent=parent_id)
    for fields in {"slug": "guide"}, {"status": "trash"}:
        assert writer.call_tool("update_posts", ids=[parent_id], **fields)["isError"]
    assert ["published children" in run_command("mcpman", "changes", "show", id) for id in list_pending_ids()] == [
        True,
        True,
    ]


def test_script_in_a_draft_awaits_approval_but_an_embedded_page_does_not(writer, mutable_wordpress):
    iframe = '<iframe src="https://example.com/map"></iframe>'
    assert not writer.call_tool("edit_post", id=1301, edits=[{"op": "insert", "html": iframe}])["isError"]
    before = mutable_wordpress.get_post(1301)
    assert writer.call_tool("edit_post", id=1301, edits=[{"op": "insert", "html": "<script>a()</script>"}])["isError"]
    assert writer.call_tool("create_draft", title="<img src=x onerror=a()>", markdown="a")["isError"]
    assert mutable_wordpress.get_post(1301) == before
    assert ["add a script" in run_command("mcpman", "changes", "show", id) for id in list_pending_ids()] == [True] * 2


def test_post_that_could_not_be_read_again_is_not_created(site):
    site.append_toml("[limits]\nresponse_size = '100KB'")
    assert "limits.response_size" in site.call_for_error("create_draft", title="Long", markdown="한" * 18_000)
    draft = site.call_tool("create_draft", title="Long", markdown="한" * 13_000)
    assert site.call_for_ids("search_drafts", search="Long") == [draft["id"]]
