"""Transports, timeouts, cancellation and restarts."""

import signal
import threading
import time
from collections import Counter

from support.concurrency import run_in_background
from support.databases import Mysql
from support.process import run_command, wait_until

from .sql_client import build_sleep_sql, count_statements, write_source_config

UNAVAILABLE, CONNECTION_LOST = "The database is unavailable", "The connection to the database was lost"


def query_uses_tls(server, client):
    if server.kind == "postgres":
        return client.query_value("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    return client.query_rows("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0]["Value"] != ""


def test_a_socket_and_loopback_are_plain_and_other_hosts_use_tls(server, connect_client):
    for url, uses_tls in [
        (server.build_url(), False),
        (f"{server.build_url(host='localhost')}?{server.get_socket_parameter()}", False),
        (f"{server.build_url()}?sslmode=require", True),
        (server.build_url(host="www.example.com"), True),
    ]:
        assert query_uses_tls(server, connect_client(server, url=url)) == uses_tls


def test_a_certificate_is_verified(server, connect_client, tmp_path):
    other_ca = "/run/other-ca.pem"
    flags = "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=Other"
    run_command("openssl", "req", *flags, "-keyout", tmp_path / "key", "-out", other_ca)
    # The sandbox resolves its own host name to loopback, and the certificate lacks that name.
    for url in [f"{server.build_url()}?sslrootcert={other_ca}", server.build_url(host=run_command("hostname").strip())]:
        client = connect_client(server, url=url)
        assert UNAVAILABLE in client.query_error("SELECT 1")
        wait_until(lambda: "invalid peer certificate" in client.daemon.log)  # noqa: B023


def test_an_unsupported_authentication_method_is_named(get_database, connect_client, apply_sql):
    mariadb = get_database("mariadb")
    sql = "INSTALL SONAME 'auth_ed25519'; CREATE USER signer@localhost IDENTIFIED VIA ed25519 USING PASSWORD('a')"
    apply_sql(mariadb, sql, "DROP USER signer@localhost")
    client = connect_client(mariadb, url=mariadb.build_url("signer"))
    assert UNAVAILABLE in client.query_error("SELECT 1")
    wait_until(lambda: "authentication method is not supported" in client.daemon.log)


def test_a_timeout_stops_the_statement_on_the_server(server, connect_client):
    client = connect_client(server, 'timeout = "1s"\nsql_readers = 1')
    # MySQL and MariaDB let a statement override the server's own timeout.
    if server.kind == "postgres":
        sql = "SELECT pg_sleep(60)"
    elif isinstance(server, Mysql):
        sql = "SELECT /*+ MAX_EXECUTION_TIME(60000) */ sleep(60)"
    else:
        sql = "SET STATEMENT max_statement_time = 0 FOR SELECT sleep(60)"
    assert "stopped after 1s" in client.query_error(sql)
    wait_until(lambda: count_statements(server, "sleep") == 0, timeout=0.7)
    assert client.query_value("SELECT 1") == 1


def test_a_cancellation_stops_the_statement_on_the_server(server, connect_client):
    client = connect_client(server, "sql_readers = 1", f"{server.build_url()}?sslmode=require")
    params = {"name": "query", "arguments": {"sql": build_sleep_sql(server, 60)}}
    with client.client.clone() as caller, run_in_background(1, lambda _: caller.post_request("tools/call", params, 7)):
        wait_until(lambda: count_statements(server, "sleep") == 1)
        cancellation = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
        assert client.client.send_http(cancellation).status == 202
        wait_until(lambda: count_statements(server, "sleep") == 0, timeout=2)
    assert client.query_value("SELECT 1") == 1


def test_the_daemon_starts_while_the_database_is_down_and_replaces_stale_connections(server, connect_client):
    idle_client = connect_client(server)
    assert idle_client.query_value("SELECT 1") == 1
    with server.stop_temporarily():
        write_source_config(server)
        assert "is valid" in run_command("mcpman", "check")
        new_client = connect_client(server)
        assert UNAVAILABLE in new_client.query_error("SELECT 1")
    assert idle_client.query_value("SELECT 1") == new_client.query_value("SELECT 1") == 1


def test_a_restart_under_load_gives_clear_errors_and_then_results(server, connect_client):
    client, stop_event, outcomes = connect_client(server), threading.Event(), []
    clear_errors = UNAVAILABLE, CONNECTION_LOST, "Query execution was interrupted"

    def query_until_stopped(index):
        while not stop_event.is_set():
            is_error, text = client.call_tool(
                "query", sql=f"SELECT {index} AS a, ({build_sleep_sql(server, 0.02)}) AS b"
            )
            assert is_error or f'"rows":[{{"a":{index},' in text
            outcomes.append(next((error for error in clear_errors if error in text), text) if is_error else "ok")
            time.sleep(0.02 * is_error)

    with run_in_background(12, query_until_stopped):
        try:
            wait_until(lambda: outcomes[-50:] == ["ok"] * 50)
            with server.stop_temporarily():
                wait_until(lambda: outcomes[-20:] == [UNAVAILABLE] * 20)
            wait_until(lambda: outcomes[-100:] == ["ok"] * 100)
        finally:
            stop_event.set()
    print(Counter(outcomes))
    assert set(outcomes) <= {"ok", *clear_errors}


def test_a_server_that_stops_responding_gives_timeouts_and_then_results(get_database, connect_client):
    mariadb = get_database("mariadb")
    client = connect_client(mariadb, 'timeout = "1s"\nconnect_timeout = "300ms"\nsql_readers = 1')
    assert client.query_value("SELECT 1") == 1
    mariadb.server.process.send_signal(signal.SIGSTOP)
    try:
        assert "stopped after 1s" in client.query_error("SELECT 1")
        assert UNAVAILABLE in client.query_error("SELECT 1")
    finally:
        mariadb.server.process.send_signal(signal.SIGCONT)
    assert client.query_value("SELECT 1") == 1
