"""The tools that `mcpman init wordpress` generates for plugin routes and abilities."""

import tomllib

import pytest

from support import daemon
from support.client import Client
from support.generated_config import PUBLIC_TOOLS, GeneratedConfig, capture_mcpman_output
from support.process import run_command


@pytest.fixture
def generate_config(tmp_path, wordpress):
    return lambda *flags, **options: GeneratedConfig(tmp_path, wordpress, *flags, **options)


@pytest.mark.parametrize(("flags", "is_visible_to_reader"), [([], False), (["--private"], True)])
def test_plugin_that_rejects_anonymous_requests_is_restricted(
    wordpress, enter_context, start_web_server, flags, is_visible_to_reader
):
    daemon.write_config("", wordpress.env)
    daemon.CONFIG_FILE.unlink()
    command = ["init", "wordpress", wordpress.url, "--namespace", "eqstdt/v1", *flags]
    run_command("mcpman", *command, "--output", daemon.CONFIG_FILE)
    enter_context(daemon.Daemon())
    start_web_server("event")
    tool = "eqstdt_get_entities_by_id"
    reader_tools = enter_context(Client(daemon.add_token("reader"))).fetch_result("tools/list")["tools"]
    assert (tool in [entry["name"] for entry in reader_tools]) == is_visible_to_reader
    named_client = enter_context(Client(daemon.add_token("named", "--tools", tool)))
    assert named_client.call_tool(tool, id=453)["structuredContent"]["name"] == "FFmpeg"


def test_routes_that_may_return_secrets_are_omitted_unless_named(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_action('rest_api_init', function () {
        $get = ['permission_callback' => 'is_user_logged_in', 'callback' => fn() => ['api_password' => 'SECRET']];
        foreach (['products', 'payment_gateways', 'settings/general', 'webhooks', 'api-keys', 'passwords'] as $route)
            register_rest_route('wc/v3', "/$route", $get);
        register_rest_route('wc/v3', '/methods', [$get, $get + ['methods' => 'POST', 'args' => ['settings' => []]]]);
    });""")
    flags = ["--private", "--namespace", "wc/v3"]
    site = generate_config(*flags, "--write")
    assert [name for name in site.list_tool_names() if name.startswith("wc_")] == ["wc_get_products"]
    assert "pass --name wc_get_payment_gateways" in site.init_output
    site = generate_config(*flags, "--name", "*gateways")
    assert site.list_tool_names() == [*PUBLIC_TOOLS, "wc_get_products", "wc_get_payment_gateways"]
    assert site.call_tool("wc_get_payment_gateways") == {"api_password": "SECRET"}
    tools = tomllib.loads(site.file.read_text())["tools"]
    assert [name for name, tool in tools.items() if tool.get("restricted")] == ["wc_get_payment_gateways"]
    assert "--name typo" in capture_mcpman_output("init", "wordpress", mutable_wordpress.url, *flags, "--name", "typo")


def test_namespace_flag_generates_entity_lookup_and_search_tools(generate_config, wordpress):
    site = generate_config("--namespace", "eqstdt/v1")
    assert site.list_tool_names() == [*PUBLIC_TOOLS, "eqstdt_get_entities_by_id", "eqstdt_get_entities"]
    assert "its tools send the credential" in site.init_output
    assert site.call_tool("eqstdt_get_entities_by_id", id=453)["name"] == "FFmpeg"
    assert site.call_for_ids("eqstdt_get_entities", search="오디오") == [452]
    assert "eqstdt/v1" in capture_mcpman_output("init", "wordpress", wordpress.url, "--namespace", "eqstdt")


def test_irregular_plugin_routes_become_valid_tools(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin(r"""add_action('rest_api_init', function () {
        $echo = ['permission_callback' => '__return_true',
            'callback' => fn($r) => ['user' => get_current_user_id()] + $r->get_params()];
        register_rest_route('odd/v1', '/files/(?P<name>(?:[a-z]|\))+)\.json(?:/(?P<rev>\d+))?', $echo + ['args' => [
            'name' => ['required' => false], '_method' => [], 'untyped' => [],
            'size' => ['type' => 'integer', 'minimum' => 0, 'exclusiveMinimum' => true],
            'fast' => ['type' => 'bool', 'default' => 'auto', 'sanitize_callback' => null],
            'ids' => ['type' => 'array', 'required' => true],
            'filter' => ['type' => 'object', 'properties' => []]]]);
        register_rest_route('odd/v1', '/(this|that)', $echo);
        register_rest_route('odd/v1', '/notes', $echo + ['methods' => 'POST, PUT',
            'args' => ['text' => ['type' => 'string']]]);
    });""")
    site = generate_config("--namespace", "odd/v1")
    assert "left out GET /odd/v1/(this|that)" in site.init_output and "left out POST /odd/v1/notes" in site.init_output
    tool = "odd_get_files_by_name_json"
    received = site.call_tool(tool, name="abc", ids=[1, 2], filter={"a": "b"}, size=3)
    assert [received[key] for key in ("user", "name", "ids", "filter", "size")] == [0, "abc", ["1", "2"], {"a": "b"}, 3]
    for invalid_arguments in {"name": "a/b"}, {"size": 0}, {"_method": "POST"}:
        assert "Invalid arguments" in site.call_for_error(tool, **{"name": "a", "ids": [1]} | invalid_arguments)

    site = generate_config("--namespace", "odd/v1", "--write")
    assert site.call_tool("odd_post_notes", text="hello")["text"] == "hello"
    command = ["call", "--config", site.file, "odd_post_notes"]
    assert "destructive" in capture_mcpman_output(*command, env=site.env)


def test_plugin_put_and_delete_routes_work_through_nginx(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_action('rest_api_init', fn() => register_rest_route('odd/v1', '/note', [
        'methods' => 'PUT, DELETE', 'permission_callback' => '__return_true',
        'callback' => fn($r) => [$r->get_method()]]));""")
    site = generate_config("--namespace", "odd/v1", "--write")
    assert site.call_tool("odd_put_note")["items"] + site.call_tool("odd_delete_note")["items"] == ["PUT", "DELETE"]


def test_route_params_take_slashes_either_case_and_optional_values(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin(r"""add_action('rest_api_init', function () {
        $echo = ['permission_callback' => '__return_true', 'callback' => fn($r) => (object) $r->get_url_params()];
        foreach (['/path/(?P<name>[a-z/]+)', '/word/(?P<name>[\w\x80-\xff]+)', '/opt(?:/(?P<id>\d+))?'] as $route)
            register_rest_route('odd/v1', $route, $echo);
    });""")
    site = generate_config("--namespace", "odd/v1")
    for tool, name in ("path", "a/b"), ("path", "ABC"), ("word", "한글"):
        assert site.call_tool(f"odd_get_{tool}_by_name", name=name) == {"name": name}
    assert "Invalid arguments" in site.call_for_error("odd_get_word_by_name", name="한/글")
    assert (site.call_tool("odd_get_opt"), site.call_tool("odd_get_opt_by_id", id=7)) == ({}, {"id": "7"})


def test_post_route_takes_fields_that_it_does_not_declare(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_action('rest_api_init', function () {
        $echo = ['methods' => 'POST', 'permission_callback' => '__return_true',
            'callback' => fn($r) => $r->get_json_params()];
        register_rest_route('odd/v1', '/bare', $echo);
        register_rest_route('odd/v1', '/partial', $echo + ['args' => ['page' => ['type' => 'integer']]]);
    });""")
    site = generate_config("--namespace", "odd/v1", "--write")
    assert site.call_tool("odd_post_bare", body={"a": [1]}) == {"a": [1]}
    assert site.call_tool("odd_post_partial", page=2, body={"a": 1}) == {"page": 2, "a": 1}


def test_private_routes_of_a_partly_public_namespace_send_the_credential(generate_config, mutable_wordpress):
    mutable_wordpress.add_plugin("""add_action('rest_api_init', function () {
        $get = ['callback' => fn() => ['user' => get_current_user_id()]];
        register_rest_route('odd/v1', '/open', $get + ['permission_callback' => '__return_true']);
        foreach (range(1, 45) as $n)
            register_rest_route('odd/v1', "/closed$n", $get + ['permission_callback' => 'is_user_logged_in']);
    });""")
    site = generate_config("--namespace", "odd/v1", "--write")
    assert (site.call_tool("odd_get_open"), site.call_tool("odd_get_closed45")) == ({"user": 0}, {"user": 2})
    tools = tomllib.loads(site.file.read_text())["tools"]
    assert tools["odd_get_closed45"]["restricted"] and "restricted" not in tools["odd_get_open"]
    assert "odd_get_closed45" in site.call_for_text("search_tools", query="closed45")
    assert {"search_tools", "search", "create_draft"} < set(site.list_tool_names())
    assert "odd_get_open" not in site.list_tool_names()


def test_abilities_run_with_the_method_that_their_annotations_imply(generate_config, mutable_wordpress):
    if mutable_wordpress.version < (6, 9):
        assert "6.9" in capture_mcpman_output("init", "wordpress", mutable_wordpress.url, "--abilities")
        return
    mutable_wordpress.add_plugin("""add_action('wp_abilities_api_init', function () {
        $annotations = ['look-up' => ['readonly' => true], 'store' => [],
            'erase' => ['destructive' => true, 'idempotent' => true]];
        foreach ($annotations as $name => $hints) wp_register_ability("shop/$name", [
            'label' => $name, 'description' => 'Echoes.', 'category' => 'site',
            'input_schema' => ['type' => 'object', 'required' => ['sku'], 'properties' => [
                'sku' => ['type' => 'string'], 'sizes' => ['type' => 'array', 'items' => ['type' => 'string']]]],
            'execute_callback' => fn($input) => $input, 'permission_callback' => 'is_user_logged_in',
            'meta' => ['show_in_rest' => true, 'annotations' => $hints]]);
    });""")
    assert "STDT_REST_USERNAME" in capture_mcpman_output("init", "wordpress", mutable_wordpress.url, "--abilities")
    site = generate_config("--abilities", env=mutable_wordpress.env)
    assert "shop_store" not in site.list_tool_names() and "shop/store" in site.init_output
    assert site.call_tool("core_get_user_info")["user_login"] == "mcp"

    site = generate_config("--abilities", "--write", env=mutable_wordpress.env)
    order = {"sku": "a&b", "sizes": ["S", "M"]}
    for tool in "shop_look_up", "shop_store", "shop_erase":
        assert site.call_tool(tool, input=order) == order
    tools = tomllib.loads(site.file.read_text())["tools"]
    assert all(tool["restricted"] for tool in tools.values())
    assert [name for name, tool in tools.items() if tool.get("destructive")] == ["shop_store", "shop_erase"]
