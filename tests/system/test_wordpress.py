"""`mcpman init wordpress` on the real site, and the tools that it generates, used with no editing."""

import json
import re
import tomllib

import pytest

from support import REPOSITORY, SYSTEM_TESTS, daemon
from support.client import Client
from support.generated_config import PUBLIC_TOOLS, GeneratedConfig, capture_mcpman_output
from support.process import run_command

BLOCKS = '<!-- wp:paragraph {"dropCap":true} -->\n<p>첫 문단 &amp; more</p>\n<!-- /wp:paragraph -->'


@pytest.fixture
def generate_config(tmp_path, wordpress):
    return lambda *flags, **options: GeneratedConfig(tmp_path, wordpress, *flags, **options)


@pytest.mark.parametrize("permalinks", ["", "/%postname%/"])
@pytest.mark.parametrize("subdirectory", ["", "/blog/"])
def test_tools_work_with_both_permalink_styles_and_in_a_subdirectory(
    generate_config, mutable_wordpress, permalinks, subdirectory
):
    mutable_wordpress.set_permalinks(permalinks)
    site = generate_config(url=mutable_wordpress.url + subdirectory)
    site.env = {}
    assert site.list_tool_names() == PUBLIC_TOOLS
    assert site.call_for_ids("search_posts", include=[1001, 1002]) == [1002, 1001]
    post = site.call_tool("get_post", id=1007)
    assert post["title"] == "FFmpeg notes 7: “tips” & tricks"
    assert post["link"].startswith(mutable_wordpress.url + subdirectory) and ("?p=" in post["link"]) == (not permalinks)
    assert "## Step 1\n\nBefore you change a **FFmpeg** setting" in post["content"]
    assert "out.mp4 2>&1" in post["content"] and "<p>" not in post["content"]


@pytest.mark.parametrize(("search", "total"), [("방송", 100), ("tricks", 200)])
def test_search_result_of_ten_posts_is_under_5_kb_and_has_totals(generate_config, search, total):
    site = generate_config()
    text = site.call_for_text("search_posts", search=search)
    print(f"{len(text.encode())} bytes")
    assert len(text.encode()) < 5000 and search in text and "\\u" not in text
    result = json.loads(text)
    assert (result["total"], result["more"], len(result["items"])) == (total, True, 10)
    assert site.call_tool("search_posts", search=search, page=total // 10)["more"] is False
    assert site.call_tool("search_posts", search="nothing-has-this") == {"total": 0, "more": False, "items": []}
    assert "page" in site.call_for_error("search_posts", search=search, page=99)


def test_searches_filter_by_term_date_and_slug(generate_config):
    site = generate_config()
    (term,) = site.call_tool("search_terms", taxonomy="categories", search="방송")["items"]
    assert site.call_tool("search_posts", categories=[term["id"]])["total"] == term["count"] == 75
    assert site.call_for_ids("search_posts", after="2024-01-02", before="2024-01-05", order="asc") == [1003, 1004]
    (page,) = site.call_for_ids("search_pages", slug="sample-page")
    assert site.call_tool("get_page", id=page)["title"] == "Sample Page"


def test_media_and_approved_comments_are_listed(generate_config, mutable_wordpress):
    mutable_wordpress.run_php("""
        wp_insert_attachment(['post_title' => 'Scope & meter', 'post_mime_type' => 'image/png'], 'scope.png', 1001);
        foreach ([1 => 'A <b>good</b> one', 0 => 'Unapproved'] as $approved => $text) {
            wp_insert_comment(['comment_post_ID' => 1001, 'comment_content' => $text, 'comment_approved' => $approved]);
        }""")
    site = generate_config()
    (file,) = site.call_tool("search_media", parent=[1001])["items"]
    assert file["title"] == "Scope & meter" and file["url"].endswith("/scope.png")
    assert [comment["content"] for comment in site.call_tool("search_comments", post=[1001])["items"]] == [
        "A **good** one"
    ]


@pytest.mark.parametrize("flags", [[], ["--write", "--namespace", "eqstdt/v1"]])
def test_draft_private_and_protected_posts_stay_hidden_though_a_credential_is_set(generate_config, flags):
    site = generate_config(*flags)
    assert site.call_tool("search_posts", search="MARKER")["total"] == 0
    assert "MARKER" not in site.call_for_text("search_posts", include=[1301, 1302, 1303])
    for post_id in 1301, 1302:
        message = site.call_for_error("get_post", id=post_id)
        print(message)
        assert "not found" in message.lower() and "credential" not in message
    protected = site.call_tool("get_post", id=1303)
    assert (protected["protected"], protected["content"]) == (True, "")
    assert "status" in site.call_for_error("search_posts", status="draft")


def test_private_mode_authenticates_reads_and_reports_a_wrong_password(generate_config, wordpress):
    site = generate_config("--private", env=wordpress.env)
    assert wordpress.password not in site.file.read_text() and "STDT_REST_APPLICATION_PASSWORD" in site.init_output
    assert site.call_for_ids("search_posts", status="draft") == [1301]
    assert site.call_tool("get_post", id=1302)["content"] == "PRIVATE-MARKER"
    site.env |= {"STDT_REST_APPLICATION_PASSWORD": "wrong"}
    assert "Application Password" in site.call_for_error("search_posts")


def test_site_that_requires_authentication_is_imported_with_the_credential(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_filter('rest_authentication_errors',
        fn($result) => is_user_logged_in() ? $result : new WP_Error('closed', 'Sign in.', ['status' => 401]), 200);""")
    assert "--private" in capture_mcpman_output("init", "wordpress", mutable_wordpress.url)
    assert generate_config("--private", env=mutable_wordpress.env).call_for_ids("search_posts", include=[1001]) == [
        1001
    ]


def test_sign_in_config_has_no_credential_and_every_tool_uses_the_callers(generate_config, wordpress):
    site = generate_config("--sign-in", "--write", url=wordpress.blog_url)
    site.env = {}
    config = tomllib.loads(site.file.read_text())
    assert (config["access"], config["server"]["url"]) == ({"sign_in": "site"}, f"{wordpress.url}/mcp")
    assert "auth" not in config["sources"]["site"] and "update_draft" in site.list_tool_names()
    assert config["sources"]["site"]["private"] and "tools" not in config


def test_edit_to_a_draft_keeps_its_blocks(generate_config, mutable_wordpress):
    site = generate_config("--write")
    draft = site.call_tool("create_draft", title="새 글", content=BLOCKS)
    assert draft["status"] == "draft" and draft["id"] in site.call_for_ids("search_drafts")
    source = site.call_tool("get_draft", id=draft["id"])
    content = source["content"].replace("more", "less")
    site.call_tool("update_draft", id=draft["id"], content=content, version=source["version"])
    stored = mutable_wordpress.run_php("return get_post($id)", id=draft["id"])
    assert stored["post_content"] == BLOCKS.replace("more", "less")
    assert (stored["post_title"], stored["post_status"]) == ("새 글", "draft")


def test_no_tool_publishes_or_changes_what_is_not_a_draft(generate_config, mutable_wordpress):
    site = generate_config("--write", "--namespace", "wp/v2")
    before = mutable_wordpress.run_sql("CHECKSUM TABLE wp_posts")
    for post in 1001, 1302, 1303:
        assert "Only drafts" in site.call_for_error("update_draft", id=post, title="Defaced")
        assert "Only drafts" in site.call_for_error("get_draft", id=post)
        assert "Only drafts" in site.call_for_error("get_blocks", id=post)
        assert "Only drafts" in site.call_for_error("edit_post", id=post, edits=[{"op": "insert", "markdown": "x"}])
    assert "status" in site.call_for_error("update_draft", id=1301, status="publish")
    assert "status" in site.call_for_error("create_draft", title="Live", status="publish")
    assert mutable_wordpress.run_sql("CHECKSUM TABLE wp_posts") == before
    assert site.file.read_text().count("\nmethod = ") == 0
    assert site.call_tool("wp_get_posts_by_id", id=1001)["id"] == 1001
    assert "MARKER" not in site.call_for_error("wp_get_posts_by_id", id=1301)


def test_service_offers_drafts_only_to_callers_who_may_write(wordpress, enter_context, start_web_server):
    daemon.write_config("", wordpress.env)
    daemon.CONFIG_FILE.unlink()
    run_command("mcpman", "init", "wordpress", wordpress.url, "--write", "--output", daemon.CONFIG_FILE)
    enter_context(daemon.Daemon())
    start_web_server("event")
    reader, writer = (
        enter_context(Client(daemon.add_token("reader"))),
        enter_context(Client(daemon.add_token("writer", "--write"))),
    )
    assert [tool["name"] for tool in reader.fetch_result("tools/list")["tools"]] == PUBLIC_TOOLS
    assert writer.call_tool("get_draft", id=1301)["structuredContent"]["content"] == "DRAFT-MARKER"
    assert any(daemon.STATE_DIRECTORY.iterdir())


@pytest.mark.parametrize("flags", [[], ["--private"]])
def test_public_custom_post_types_get_at_most_four_pairs_of_tools(generate_config, mutable_wordpress, flags):
    mutable_wordpress.add_plugin("""add_action('init', function () {
        $shown = ['public' => true, 'show_in_rest' => true];
        register_post_type('book', $shown + ['label' => '책', 'rest_base' => 'books', 'rest_namespace' => 'shop/v1']);
        foreach (range(1, 6) as $n)
            register_post_type("kind$n", $shown + ['label' => "Kind $n", 'supports' => ['title']]);
        register_post_type('ledger', ['public' => false, 'show_in_rest' => true]);
        register_taxonomy('genre', 'book', $shown);
    });""")
    book, last, genre = mutable_wordpress.run_php("""
        $add = fn($type) => wp_insert_post(['post_type' => $type, 'post_title' => $type,
            'post_content' => '<i>Text</i>', 'post_status' => 'publish']);
        $book = $add('book'); $add('book'); wp_set_object_terms($book, 'Poetry', 'genre');
        return [$book, $add('kind6'), get_term_by('name', 'Poetry', 'genre')->term_id]""")
    site = generate_config(*flags)
    tool_list = site.run_mcpman("tools")
    print(f"{len(tool_list.encode())} bytes")
    assert flags or len(tool_list.encode()) < 8000
    assert len(site.list_tool_names()) == len(PUBLIC_TOOLS) + 8 and "ledger" not in tool_list
    assert site.call_for_ids("search_terms", taxonomy="genre") == [genre]
    assert site.call_for_ids("search_books", genre=[genre]) == [book]
    # WordPress would ignore this filter for a type without authors.
    assert "author" in site.call_for_error("search_books", author=1)
    assert site.call_tool("get_book", id=book)["content"] == "*Text*"
    assert site.call_for_ids("search_content", type="kind6") == [last]
    assert site.call_tool("get_content", type="kind6", id=last)["title"] == "kind6"


def test_timed_out_draft_read_does_not_warn_about_a_change(generate_config, mutable_wordpress):
    site = generate_config("--write")
    mutable_wordpress.add_plugin("if (str_contains($_GET['_fields'] ?? '', 'modified')) { sleep(3); exit; }")
    site.append_toml("[tools.get_draft]\ntimeout = '2s'\n[tools.search_drafts]\ntimeout = '2s'")
    for message in site.call_for_error("get_draft", id=1301), site.call_for_error("search_drafts"):
        assert re.search(r"\b2 ?s", message) and "may have" not in message


def test_more_is_true_or_unknown_when_a_cache_strips_the_totals(generate_config, mutable_wordpress):
    plugin = """add_filter('rest_pre_serve_request', function ($served) {
        array_map('header_remove', HEADERS); return $served; });"""
    site = generate_config()
    mutable_wordpress.add_plugin(plugin.replace("HEADERS", "['X-WP-Total', 'X-WP-TotalPages']"))
    result = site.call_tool("search_posts")
    assert (result["total"], result["more"], len(result["items"])) == (None, True, 10)
    mutable_wordpress.add_plugin(plugin.replace("HEADERS", "['Link']"))
    assert site.call_tool("search_posts")["more"] is None


def test_protected_post_exposes_only_its_title(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_action('init', function () {
        register_post_meta('post', 'notes', ['show_in_rest' => true, 'single' => true, 'default' => 'SECRET']);
        register_rest_field('post', 'acf', ['get_callback' => fn() => ['price' => 'SECRET']]);
        add_filter('rest_prepare_post', function ($response) {
            if (isset($response->data['excerpt'])) $response->data['excerpt']['rendered'] = 'SECRET';
            return $response;
        });
    });""")
    site = generate_config("--namespace", "wp/v2")
    post = site.call_tool("get_post", id=1001)
    assert (post["acf"], post["meta"]["notes"]) == ({"price": "SECRET"}, "SECRET") and "excerpt" not in post
    assert set(site.call_tool("get_post", id=1303)) == {"id", "title", "link", "protected", "content"}
    for tool in "search_posts", "wp_get_posts":
        assert "SECRET" in site.call_for_text(tool, include=[1001])
        text = site.call_for_text(tool, include=[1303])
        assert "보호됨" in text and "SECRET" not in text
    assert "SECRET" not in site.call_for_text("wp_get_posts_by_id", id=1303)
    assert "PROTECTED-MARKER" in site.call_for_text("wp_get_posts_by_id", id=1303, password="post-password")


def test_byte_order_mark_before_the_json_is_ignored(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin(r'echo "\xEF\xBB\xBF";')
    assert generate_config().call_for_ids("search_posts", include=[1003]) == [1003]


def test_stray_output_is_ignored_or_its_source_is_named(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin('register_shutdown_function(fn() => print("\\n<!-- cached in 0.12 s -->"));')
    site = generate_config("--namespace", "eqstdt/v1")
    assert site.call_tool("get_post", id=1001)["id"] == 1001
    assert site.call_tool("eqstdt_get_entities_by_id", id=453)["name"] == "FFmpeg"
    mutable_wordpress.add_plugin("echo '<style>p { color: red }</style>';")
    assert "A plugin or theme printed" in site.call_for_error("get_post", id=1001)


def test_firewall_challenge_is_named(generate_config, mutable_wordpress):
    site = generate_config()
    mutable_wordpress.add_plugin("header('cf-mitigated: challenge', true, 403); exit('<html>Just a moment</html>');")
    assert "firewall" in site.call_for_error("search_posts")
    assert "firewall" in capture_mcpman_output("init", "wordpress", mutable_wordpress.url)


@pytest.mark.parametrize("status", [401, 403])
def test_security_plugin_may_close_users_and_the_index(generate_config, mutable_wordpress, status):
    mutable_wordpress.add_plugin(f"""add_filter('rest_pre_dispatch', fn($result, $server, $request) =>
        str_starts_with($request->get_route(), '/wp/v2/users') || $request->get_route() == '/' && !is_user_logged_in()
            ? new WP_Error('closed', 'Closed.', ['status' => {status}]) : $result, 10, 3);""")
    site = generate_config("--private", "--write", env=mutable_wordpress.env)
    assert site.call_for_ids("search_drafts") == [1301]
    assert site.call_tool("get_post", id=1001)["author"] == 2
    site.env |= {"STDT_REST_APPLICATION_PASSWORD": "wrong"}
    for tool in "search_posts", "search_drafts":
        assert "Application Password" in site.call_for_error(tool)


def test_configuration_of_the_first_release_keeps_working(generate_config, mutable_wordpress):
    site = generate_config()
    site.file.write_text((SYSTEM_TESTS / "wordpress/release-1.toml").read_text())
    assert site.call_for_ids("search_posts", include=[1001]) == [1001]
    assert "## Step 1" in site.call_tool("get_post", id=1001)["content"]
    assert site.call_tool("update_draft", id=1301, title="Renamed")["title"] == "Renamed"
    assert "Only drafts" in site.call_for_error("update_draft", id=1001, title="Renamed")


def test_php_warnings_are_named_as_the_cause_without_the_servers_paths(generate_config, mutable_wordpress):
    site = generate_config()
    mutable_wordpress.add_plugin(
        "add_action('rest_api_init', function () { ini_set('display_errors', 1); echo $no; });"
    )
    for message in (
        site.call_for_error("get_post", id=1001),
        capture_mcpman_output("init", "wordpress", mutable_wordpress.url),
    ):
        assert "PHP warnings" in message and "mu-plugins" not in message


def test_url_other_than_the_home_page_is_normalized_or_reported(generate_config, wordpress, mutable_wordpress):
    assert generate_config(url=f"{wordpress.url}/wp-json/wp/v2").call_for_ids("search_posts", include=[1001]) == [1001]
    assert "absolute HTTP or HTTPS URL" in capture_mcpman_output("init", "wordpress", "wp.example.com")
    mutable_wordpress.add_plugin("exit('<html>Coming soon</html>');")
    assert "not JSON" in capture_mcpman_output("init", "wordpress", wordpress.url)


def test_commands_in_the_guide_succeed(wordpress, mutable_wordpress, tmp_path):
    script = "".join(re.findall("```sh\n(.*?)```", (REPOSITORY / "docs/wordpress.md").read_text(), re.S))
    script = script.replace("https://example.com", wordpress.url).replace("your-user", wordpress.username)
    output = run_command("sh", "-e", input=re.sub("xxxx.*", wordpress.password, script), cwd=tmp_path)
    assert '"status":"draft"' in output and '"name":"FFmpeg"' in output
