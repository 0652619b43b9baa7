"""A SQLite database that www-data writes while the user mcpman queries it."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from support import daemon
from support.client import Client
from support.concurrency import run_concurrently
from support.process import Server, find_free_port, run_command, wait_until

DIRECTORY = Path("/var/lib/shop")
DATABASE = DIRECTORY / "shop.db"
CONFIG = f"""
[limits]
rate = "off"

[sources.db]
kind = "sqlite"
path = "{DATABASE}"
expose = ["query", "list_tables"]
"""
SOAK_SECONDS = float(os.environ.get("MCPMAN_TEST_SOAK_SECONDS", "60"))
ROUND_SECONDS = 1.5
ACCOUNT_COUNT = 2000
# Every commit keeps the total balance at 0 and increments the commit count, so a torn read shows in one row.
SNAPSHOT_SQL = """SELECT (SELECT commit_count FROM state) commit_count, count(*) account_count, sum(balance) total,
    sum(update_count) / 2 transfer_count, min(generation) oldest, max(generation) newest FROM accounts"""


class Application:
    """sqlite_application.py, running as www-data."""

    def __init__(self):
        source = Path(__file__).with_name("sqlite_application.py").read_text()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = ["/usr/bin/python3", "-uc", source, DATABASE, str(ACCOUNT_COUNT)]
        self.process = subprocess.Popen(command, user="www-data", group="www-data", text=True, cwd="/", **pipes)

    def run_action(self, *action):
        print(json.dumps(action), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate(timeout=20)


@pytest.fixture
def application(enter_context):
    """The directory is world-writable, so nothing but mcpman's own behaviour keeps it from creating files."""
    DIRECTORY.mkdir()
    DIRECTORY.chmod(0o777)
    yield enter_context(contextlib.closing(Application()))
    shutil.rmtree(DIRECTORY)


@pytest.fixture
def connect_client(enter_context):
    """connect_client(WRAPPER...) starts the daemon as the user mcpman, and returns a client with a session."""

    def start_and_connect(*wrapper):
        daemon.write_config(CONFIG)
        port = find_free_port()
        command = ["mcpman", "serve", "--user", "mcpman", "--no-auth", "--http", f"127.0.0.1:{port}"]
        server = enter_context(Server(*wrapper, *command, address=port))
        wait_until(lambda: "listening on" in server.log)
        client = enter_context(Client(url=f"http://127.0.0.1:{port}/mcp"))
        client.open_session()
        return client

    return start_and_connect


def query_commit_count(client, generation):
    """Asserts that the rows are from one commit of the file `generation`."""
    result = client.call_tool("query", sql=SNAPSHOT_SQL)
    assert not result["isError"], result
    [row] = result["structuredContent"]["rows"]
    expected = {"account_count": ACCOUNT_COUNT, "total": 0, "oldest": generation, "newest": generation}
    assert row == expected | {"commit_count": row["commit_count"], "transfer_count": row["commit_count"]}
    return row["commit_count"]


def list_foreign_files():
    names = []
    for path in DIRECTORY.iterdir():
        with contextlib.suppress(FileNotFoundError):
            names += [path.name] * (path.owner() != "www-data")
    return names


def test_the_application_can_write_after_every_command_of_another_user(application, connect_client):
    application.run_action("replace", 1, "WAL")
    daemon.write_config(CONFIG)
    for arguments in ["check"], ["init", "sqlite", DATABASE], ["call", "list_tables"]:
        run_command("mcpman", *arguments, user="mcpman", group="mcpman", cwd="/")
        assert application.run_action("write", 0, 0, False)["errors"] == [], arguments
    assert query_commit_count(connect_client(), 1) == 3
    assert application.run_action("write", 0, 0, False)["errors"] == []
    assert list(DIRECTORY.iterdir()) == [DATABASE]


def test_a_wal_database_is_read_on_a_read_only_mount(application, connect_client):
    """ProtectSystem=strict gives the service such a mount."""
    application.run_action("replace", 1, "WAL")
    script = f'mount --bind -o ro {DIRECTORY} {DIRECTORY} && ! test -w {DIRECTORY} && exec "$@"'
    client = connect_client("unshare", "--mount", "sh", "-c", script, "sh")
    assert query_commit_count(client, 1) == 0
    application.run_action("keep_connection", True)
    application.run_action("write", 0, 0, False)
    assert DATABASE.with_name("shop.db-wal").stat().st_size > 0
    assert query_commit_count(client, 1) == 1
    application.run_action("keep_connection", False)
    assert list(DIRECTORY.iterdir()) == [DATABASE]


def run_round(application, client, generation, pause_seconds, checkpoints):
    """Queries on three connections while the application writes. Returns the commit and query counts."""
    deadline = time.monotonic() + ROUND_SECONDS

    def run_participant(index):
        if index == 0:
            return application.run_action("write", ROUND_SECONDS, pause_seconds, checkpoints)
        commit_counts = []
        with client.clone() as reader:
            while time.monotonic() < deadline:
                commit_counts.append(query_commit_count(reader, generation))
                assert list_foreign_files() == []
        assert commit_counts == sorted(commit_counts)
        return len(commit_counts)

    writes, *query_counts = run_concurrently(4, run_participant)
    assert writes["errors"] == []
    assert query_commit_count(client, generation) == writes["commit_count"]
    return Counter(commits=writes["commit_count"], queries=sum(query_counts))


@pytest.mark.timeout(SOAK_SECONDS + 120)
@pytest.mark.parametrize(("journal_mode", "seconds"), [("WAL", SOAK_SECONDS), ("DELETE", SOAK_SECONDS / 6)])
def test_soak_beside_an_application_that_writes_checkpoints_and_replaces_the_file(
    application, connect_client, journal_mode, seconds
):
    generation, totals = 1, Counter()
    application.run_action("replace", generation, journal_mode)
    client = connect_client()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        # The periods 3, 2 and 5 cover every combination.
        pause_seconds, checkpoints = [0, 0.005, 0.06][generation % 3], generation % 2 == 0
        application.run_action("keep_connection", generation % 5 == 0)
        totals += run_round(application, client, generation, pause_seconds, checkpoints)
        # A close that overlaps a locking query leaves the WAL. A close between queries must remove it.
        totals["leftover_wals"] += generation % 5 != 0 and DATABASE.with_name("shop.db-wal").exists()
        application.run_action("keep_connection", True)
        application.run_action("keep_connection", False)
        assert list(DIRECTORY.iterdir()) == [DATABASE]
        generation += 1
        application.run_action("replace", generation, journal_mode)
        assert query_commit_count(client, generation) == 0
    print(f"{generation} files, {dict(totals)}")
    assert min(totals["commits"], totals["queries"]) > 5 * generation
