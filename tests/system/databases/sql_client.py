"""A daemon with one SQL source, and a client of it."""

import contextlib
import json

from support import daemon
from support.client import Client
from support.databases import PASSWORD
from support.process import Server, find_free_port

# The part of the password that is the same in a URL.
PASSWORD_PREFIX = PASSWORD.partition("@")[0]


def write_source_config(database, config="", url=None):
    source = f'kind = "{database.kind}"\n{"path" if database.kind == "sqlite" else "url"} = "${{DATABASE_URL}}"'
    config = f'[sources.db]\n{source}\nexpose = ["query", "list_tables"]\n[limits]\nrate = "off"\n{config}'
    daemon.write_config(config, {"DATABASE_URL": url or database.build_url()})


def build_sleep_sql(server, seconds):
    return f"SELECT {'pg_sleep' if server.kind == 'postgres' else 'sleep'}({seconds})"


def count_statements(server, text):
    """Counts the reader's running statements that contain `text`."""
    if server.kind == "postgres":
        condition = f"pg_stat_activity WHERE usename = 'reader' AND state = 'active' AND query LIKE '%{text}%'"
    else:
        condition = f"information_schema.PROCESSLIST WHERE user = 'reader' AND info LIKE '%{text}%'"
    return int(server.run_sql(f"SELECT count(*) FROM {condition}"))


class SqlClient(contextlib.ExitStack):
    """Asserts that no result and no log line contains the password."""

    def __init__(self, database, config, url):
        super().__init__()
        write_source_config(database, config, url)
        port = find_free_port()
        command = "mcpman", "serve", "--user", "mcpman", "--no-auth", "--http", f"127.0.0.1:{port}"
        self.daemon = self.enter_context(Server(*command, address=port))
        self.callback(self.check_log)
        self.client = self.enter_context(Client(url=f"http://127.0.0.1:{port}/mcp"))
        self.client.open_session()

    def check_log(self):
        assert PASSWORD_PREFIX not in self.daemon.log

    def call_tool(self, tool, /, **arguments):
        """Thread-safe. Returns whether the call failed, and its text."""
        with self.client.clone() as client:
            result = client.call_tool(tool, **arguments)
        assert PASSWORD_PREFIX not in json.dumps(result)
        return result["isError"], result["content"][0]["text"]

    def fetch_text(self, tool, /, **arguments):
        is_error, text = self.call_tool(tool, **arguments)
        assert not is_error, (arguments, text)
        return text

    def fetch_result(self, tool, /, **arguments):
        return json.loads(self.fetch_text(tool, **arguments))

    def query_rows(self, sql):
        return self.fetch_result("query", sql=sql)["rows"]

    def query_value(self, sql):
        [row] = self.query_rows(sql)
        [value] = row.values()
        return value

    def query_error(self, sql):
        is_error, text = self.call_tool("query", sql=sql)
        assert is_error, (sql, text)
        return text
