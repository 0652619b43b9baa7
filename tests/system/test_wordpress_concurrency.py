"""Writes that overlap with an editor's saves and with each other."""

import json
import random
import time

import pytest

from support import daemon
from support.client import Client
from support.concurrency import run_concurrently
from support.generated_config import GeneratedConfig
from support.process import run_command

ROUND_COUNT = 25
# WordPress itself loses one of two saves that it processes at the same moment, whoever sends them.
SERIAL_SAVES_PLUGIN = """if (($_SERVER['REQUEST_METHOD'] ?? '') == 'POST')
    flock($GLOBALS['save_lock'] = fopen('/run/lock/wordpress-saves', 'c'), LOCK_EX);"""


@pytest.fixture
def site(tmp_path, mutable_wordpress):
    return GeneratedConfig(tmp_path, mutable_wordpress, "--write")


@pytest.fixture
def token(site, start_daemon, start_web_server):
    start_daemon(site.read_service_config() + '[limits]\nrate = "off"\n', site.env)
    start_web_server("event")
    return daemon.add_token("writer", "--write")


def call_tool(token, tool, /, **arguments):
    with Client(token) as client:
        return client.call_tool(tool, **arguments)


def test_editor_who_publishes_during_update_draft_under_load_keeps_their_text(token, mutable_wordpress):
    mutable_wordpress.add_plugin(SERIAL_SAVES_PLUGIN)
    posts_url, generator, outcomes = f"{mutable_wordpress.url}/?rest_route=/wp/v2/posts", random.Random(1), []
    credential = f"admin:{mutable_wordpress.add_application_password('admin')}"

    def run_round(draft, delay_seconds):
        def update_draft():
            return call_tool(token, "update_draft", id=draft["id"], content="Ours", version=draft["version"])

        def publish_draft():
            time.sleep(delay_seconds)
            body = "status=publish&content=Theirs"
            run_command("curl", "--fail", "-su", credential, "--data", body, f"{posts_url}/{draft['id']}")

        def read_posts():
            run_command("curl", "--fail", "-s", *[posts_url] * 3)

        tasks = update_draft, publish_draft, read_posts, read_posts
        return run_concurrently(len(tasks), lambda index: tasks[index]())[0]

    call_seconds = 0
    for _ in range(ROUND_COUNT):
        draft = call_tool(token, "create_draft", title="Race", content="Original")["structuredContent"]
        start_time = time.monotonic()
        result = run_round(draft, generator.uniform(0, call_seconds))
        call_seconds = call_seconds or time.monotonic() - start_time
        row = mutable_wordpress.run_sql(f"SELECT post_status, post_content FROM wp_posts WHERE ID = {draft['id']}")
        text = result["content"][0]["text"]
        assert row.split() == ["publish", "Theirs"], text
        assert not result["isError"] or "Conflict" in text or "Only drafts" in text
        outcomes.append(text.split(" post ")[0] if result["isError"] else "written before the publication")
    print({outcome: outcomes.count(outcome) for outcome in outcomes})


def test_save_that_wordpress_returns_in_place_of_ours_stands(site, mutable_wordpress):
    # Publishes after our write, and before WordPress reads the post for its response.
    mutable_wordpress.add_plugin("""add_action('rest_insert_post', fn() => add_option('has_saved', 1)
        && wp_update_post(['ID' => 1301, 'post_status' => 'publish', 'post_content' => 'Theirs']));""")
    version = site.call_tool("get_draft", id=1301)["version"]
    assert "their version stands" in site.call_for_error("update_draft", id=1301, markdown="Ours", version=version)
    assert mutable_wordpress.get_post(1301)["content"] == "Theirs"


def test_parallel_edits_of_one_post_are_written_exactly_if_they_succeed(token, mutable_wordpress):
    def append_word(word):
        result = call_tool(token, "edit_post", id=1301, edits=[{"op": "insert", "markdown": word}])
        assert not result["isError"] or "so it was not written" in json.dumps(result)
        return not result["isError"]

    for round_index in range(5):
        words = [f"word-{round_index}-{index}" for index in range(2)]
        successes = run_concurrently(len(words), lambda index, words=words: append_word(words[index]))
        content = mutable_wordpress.get_post(1301)["content"]
        assert any(successes) and successes == [word in content for word in words]
