"""An editor's ordinary jobs, each in at most three calls on the generated configuration, and the undo of each."""

import base64
import datetime
import json

import pytest

from support.generated_config import GeneratedConfig, build_png, build_text_edit, format_paragraph

LONG_POST = "\n\n".join(
    format_paragraph(f"Paragraph {number}. " + 'It\'s a <em>long</em> line -- with "quotes" &amp; more. ' * 8)
    for number in range(378)
)
PNG_BASE64 = base64.b64encode(build_png()).decode()


@pytest.fixture
def site(tmp_path, mutable_wordpress):
    return GeneratedConfig(tmp_path, mutable_wordpress, "--publish")


def list_term_names(wordpress, post_id):
    return wordpress.run_php("return wp_get_post_tags($id, ['fields' => 'names'])", id=post_id)


def test_topic_is_found_across_all_types_and_fetched_by_id_or_url(site, mutable_wordpress):
    mutable_wordpress.add_plugin(
        "add_action('init', fn() => register_post_type('book', ['public' => true, 'show_in_rest' => true]));"
    )
    text = "Filler. " * 100 + "A Vectorscope shows hue."
    ids = {
        kind: mutable_wordpress.add_post(type=kind, title=f"한글 {kind}", content=text)
        for kind in ("post", "page", "book")
    }
    mutable_wordpress.add_post(content=text, status="draft")
    results = site.call_tool("search", query="vectorscope")["results"]
    assert {result["type"]: int(result["id"]) for result in results} == ids
    for result in results:
        assert "A Vectorscope shows" in result["snippet"] and len(result["snippet"]) < 300
        document = site.call_tool("fetch", id=result["id"])
        assert list(document) == ["id", "title", "text", "url", "metadata"]
        assert (document["id"], document["url"], document["text"]) == (result["id"], result["url"], text)
        assert result["type"] == "book" or site.call_tool("fetch", id=result["url"]) == document
    for reference in "1301", "1302", results[0]["url"].replace("wp.example.com", "www.example.com"):
        assert "public" in site.call_for_error("fetch", id=reference)
    assert "MARKER" not in site.call_for_text("fetch", id="1303") + site.call_for_text("search", query="Protected")


def test_last_months_posts_are_read_in_the_sites_time_zone(site, mutable_wordpress):
    mutable_wordpress.run_php("update_option('timezone_string', 'Asia/Seoul')")
    month = {"after": "2024-01-31T23:59:59", "before": "2024-03-01", "with_content": True, "per_page": 15}
    first, second = (site.call_tool("search_posts", **month, page=page) for page in (1, 2))
    posts = first["items"] + second["items"]
    assert (first["total"], len(posts), first["timezone"]) == (29, 29, "Asia/Seoul")
    newest = posts[0]
    assert (newest["date"], newest["author"], newest["terms"]["categories"]) == ("2024-02-29", "mcp", ["Video"])
    assert newest["link"].startswith("https://") and all("Figure" in post["content"] for post in posts)
    # 15:00 UTC is midnight in Seoul.
    assert site.call_for_ids("search_posts", after="2024-01-01T14:00:00Z", before="2024-01-01T16:00:00Z") == [1002]


def test_authors_posts_are_listed_by_name(site, mutable_wordpress):
    post_id = mutable_wordpress.add_post(author=mutable_wordpress.add_user("ann", "author", "password"))
    assert site.call_for_ids("search_posts", author="Ann") == [post_id]
    mutable_wordpress.add_post(author=mutable_wordpress.add_user("joanna", "author", "password"))
    assert "joanna" in site.call_for_error("search_posts", author="Joan")
    assert "no author" in site.call_for_error("search_posts", author="nobody")


def test_excerpt_has_no_shortcodes_and_a_wrong_type_names_the_right_tool(site, mutable_wordpress):
    content = "[vc_row][vc_column][vc_column_text]We open at nine.[/vc_column_text][/vc_column][/vc_row]"
    page_id = mutable_wordpress.add_post(type="page", content=content)
    assert site.call_tool("search_pages", include=[page_id])["items"][0]["excerpt"] == "We open at nine."
    assert "get_page" in site.call_for_error("get_post", id=page_id)


def test_post_of_185_kb_is_read_in_parts(site, mutable_wordpress):
    assert len(LONG_POST) > 185_000
    post_id = mutable_wordpress.add_post(content=LONG_POST)
    parts = [site.call_tool("get_post", id=post_id, part=part) for part in (1, 2, 3)]
    assert [part.get("next_part") for part in parts] == [2, 3, None]
    text = "".join(part["content"] for part in parts)
    assert [line.split(".")[0] for line in text.split("\n\n")] == [f"Paragraph {number}" for number in range(378)]
    (item,) = site.call_tool("search_posts", include=[post_id], with_content=True)["items"]
    assert item["truncated"] and len(item["content"].encode()) <= 60 << 10


def test_typo_in_a_published_post_of_185_kb_moves_under_2_kb(site, mutable_wordpress):
    source = LONG_POST.replace("Paragraph 200. It's a", "Paragraph 200. It's teh")
    post_id = mutable_wordpress.add_post(content=source)
    search_text = site.call_for_text("search", query="teh")
    find = "It’s teh long line — with “quotes” & more"
    assert find in json.loads(search_text)["results"][0]["snippet"]
    arguments = {"id": post_id, "edits": build_text_edit(find, find.replace("teh", "the"))}
    result_text = site.call_for_text("edit_post", **arguments)
    byte_count = len((search_text + json.dumps(arguments) + result_text).encode())
    print(f"{byte_count} bytes")
    assert byte_count < 2000
    post = mutable_wordpress.get_post(post_id)
    assert (post["content"], post["status"]) == (source.replace("teh", "the"), "publish")
    site.undo_changes(json.loads(result_text))
    assert mutable_wordpress.get_post(post_id)["content"] == source


def test_markdown_becomes_a_scheduled_post_with_a_new_tag_and_a_featured_image(site, mutable_wordpress):
    mutable_wordpress.run_php("update_option('timezone_string', 'Asia/Seoul')")
    year = datetime.date.today().year + 1
    image = site.call_tool("upload_media", filename="표지.png", base64=PNG_BASE64, alt_text="A dot")
    draft = site.call_tool("create_draft", title="Launch", markdown="## Why\n\n- a\n- b")
    scheduled = site.call_tool(
        "update_posts",
        ids=[draft["id"]],
        status="future",
        date=f"{year}-05-01T09:00",
        featured_media=image["id"],
        add_terms=[{"taxonomy": "tags", "name": "R&D"}, {"taxonomy": "post_tag", "name": "ffmpeg"}],
    )
    assert "warnings" not in json.dumps([image, draft, scheduled]) and image["url"].endswith("/표지.png")
    post = mutable_wordpress.get_post(draft["id"])
    assert (post["status"], post["date_gmt"]) == ("future", f"{year}-05-01 00:00:00")
    assert post["content"].startswith("<!-- wp:heading -->")
    assert list_term_names(mutable_wordpress, draft["id"]) == ["FFmpeg", "R&amp;D"]
    assert mutable_wordpress.run_php("return get_post_thumbnail_id($id)", id=draft["id"]) == image["id"]

    site.undo_changes(scheduled)
    post = mutable_wordpress.get_post(draft["id"])
    assert (post["status"], post["name"], post["date_gmt"]) == ("draft", "", "0000-00-00 00:00:00")
    assert site.call_for_ids("search_terms", taxonomy="tags", search="R&") == []
    site.undo_changes(image, draft)
    assert mutable_wordpress.get_post(draft["id"])["status"] == "trash" and site.call_for_ids("search_media") == []


def test_classic_page_is_edited_and_stays_classic(site, mutable_wordpress):
    source = 'We open at <a href="/nine">nine</a>.\r\n\r\n[gallery ids="1" nine="1"] C:\\nine\\'
    mutable_wordpress.add_post(type="page", name="hours", content=source)
    (page_id,) = site.call_for_ids("search_pages", slug="hours")
    edits = [*build_text_edit("at [nine](/nine)", "at [ten](/nine)"), {"op": "insert", "markdown": "**Closed** today."}]
    result = site.call_tool("edit_post", id=page_id, edits=edits)
    expected = source.replace(">nine<", ">ten<") + "\n\n<p><strong>Closed</strong> today.</p>"
    assert mutable_wordpress.get_post(page_id)["content"] == expected
    site.undo_changes(result)
    assert mutable_wordpress.get_post(page_id)["content"] == source


def test_navigation_menu_is_edited(site, mutable_wordpress):
    password = mutable_wordpress.add_application_password("admin")
    site.env |= {"STDT_REST_USERNAME": "admin", "STDT_REST_APPLICATION_PASSWORD": password}
    source = '<!-- wp:navigation-link {"label":"Abuot","url":"/about/"} /-->'
    mutable_wordpress.add_post(type="wp_navigation", content=source)
    (menu_id,) = site.call_for_ids("search_drafts", type="wp_navigation", status="publish")
    outline = site.call_tool("get_blocks", id=menu_id)
    assert outline["blocks"] == [{"path": "0", "name": "navigation-link", "text": "Abuot"}]
    edits = [*build_text_edit("Abuot", "About"), {"op": "insert", "before": "0", "markdown": "[Shop](/shop/)"}]
    result = site.call_tool("edit_post", id=menu_id, version=outline["version"], edits=edits)
    html = mutable_wordpress.run_php("""return do_blocks('<!-- wp:navigation {"ref":' . $id . '} /-->')""", id=menu_id)
    assert html.index('href="/shop/"') < html.index(">About<")
    site.undo_changes(result)
    assert mutable_wordpress.get_post(menu_id)["content"] == source


def test_alt_text_is_set(site):
    site.call_tool("upload_media", filename="scope.png", base64=PNG_BASE64)
    (file_id,) = site.call_for_ids("search_media", search="scope")
    result = site.call_tool("update_media", id=file_id, alt_text="A vectorscope", caption="<em>Hue</em>", title="Scope")
    assert "warnings" not in result
    assert site.call_tool("search_media")["items"][0]["alt_text"] == "A vectorscope"
    site.undo_changes(result)
    assert site.call_tool("search_media")["items"][0]["alt_text"] == ""


def test_comment_is_approved_and_answered(site, mutable_wordpress):
    mutable_wordpress.add_comment(False)
    (comment_id,) = site.call_for_ids("search_comments", status="hold")
    assert "Approve it first" in site.call_for_error("reply_to_comment", id=comment_id, markdown="Early")
    approval = site.call_tool("moderate_comments", ids=[comment_id], status="approved")
    reply = site.call_tool("reply_to_comment", id=comment_id, markdown="Use **H.264**.\n\nOr AV1.")
    comments = {comment["parent"]: comment["content"] for comment in site.call_tool("search_comments")["items"]}
    assert comments == {0: "Which codec?", comment_id: "Use **H.264**.\n\nOr AV1."} and "warnings" not in reply
    site.undo_changes(approval, reply)
    assert (site.call_for_ids("search_comments"), site.call_for_ids("search_comments", status="hold")) == (
        [],
        [comment_id],
    )


def test_forty_posts_are_retagged(site, mutable_wordpress):
    relationships_query = "SELECT object_id, term_taxonomy_id FROM wp_term_relationships ORDER BY 1, 2"
    before = mutable_wordpress.run_sql(relationships_query)
    ids = site.call_for_ids("search_posts", search="tricks", per_page=40)
    old_tag, new_tag = ({"taxonomy": "tags", "name": name} for name in ("howto", "Guides"))
    result = site.call_tool("update_posts", ids=ids, remove_terms=[old_tag], add_terms=[new_tag])
    assert result["results"] == [{"id": post_id, "status": "publish"} for post_id in ids]
    counts = {
        term["name"]: term["count"] for term in site.call_tool("search_terms", taxonomy="tags", per_page=20)["items"]
    }
    assert (counts["Guides"], counts["howto"]) == (40, 160)
    site.undo_changes(result)
    assert mutable_wordpress.run_sql(relationships_query) == before
    assert site.call_for_ids("search_terms", taxonomy="tags", search="Guides") == []


def test_undo_of_the_trash_restores_the_slug_and_the_comments(site, mutable_wordpress):
    comment_id, before = mutable_wordpress.add_comment(True), site.call_tool("get_post", id=1001)
    result = site.call_tool("update_posts", ids=[1001], status="trash")
    assert "not found" in site.call_for_error("get_post", id=1001)
    site.undo_changes(result)
    assert site.call_tool("get_post", id=1001) | {"modified": None} == before | {"modified": None}
    assert site.call_for_ids("search_comments") == [comment_id]


def test_custom_fields_are_set_and_restored(site, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_action('init',
        fn() => register_post_meta('post', 'venue', ['show_in_rest' => true, 'single' => true]));""")
    result = site.call_tool("update_posts", ids=[1001], meta={"venue": "Hall 2"}, title="Renamed", excerpt="Short")
    assert "warnings" not in result["results"][0]
    assert site.call_tool("get_post", id=1001)["meta"]["venue"] == "Hall 2"
    site.undo_changes(result)
    post = site.call_tool("get_post", id=1001)
    assert post["meta"]["venue"] == "" and post["title"].startswith("H.264")
    site.call_tool("update_posts", ids=[1001], meta={"venue": "Hall 2"})
    assert "warnings" not in site.call_for_text("update_posts", ids=[1001], meta={"venue": None}, slug="한글")


@pytest.mark.parametrize(("flags", "max_bytes"), [([], 8000), (["--publish", "--private"], 20_000)])
def test_tool_list_is_small(tmp_path, wordpress, flags, max_bytes):
    byte_count = len(GeneratedConfig(tmp_path, wordpress, *flags).run_mcpman("tools").encode())
    print(f"{byte_count} bytes")
    assert byte_count < max_bytes
