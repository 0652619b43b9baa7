"""`database` runs a test on each database, and `server` on each but SQLite. The servers run for the whole package."""

import contextlib
import sqlite3
import tempfile
from pathlib import Path

import pytest

from support.databases import SERVER_CLASSES
from support.redis import CERTIFICATE_DIRECTORY

from .sql_client import SqlClient

SCHEMA = """
CREATE TABLE customers (id integer PRIMARY KEY, name varchar(50) NOT NULL UNIQUE);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer, note text,
    FOREIGN KEY (customer_id) REFERENCES customers (id));
CREATE TABLE digits (digit integer);
INSERT INTO customers VALUES (1, 'O''Neil'), (2, '김서연 😀');
INSERT INTO orders VALUES (1, 1, 'DROP TABLE; :name ?'), (2, 1, NULL), (3, 2, '');
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE VIEW ten_million_rows AS SELECT a.digit AS a, b.digit AS b, c.digit AS c, d.digit AS d, e.digit AS e,
    f.digit AS f, g.digit AS g FROM digits a, digits b, digits c, digits d, digits e, digits f, digits g;
"""


class SqliteFile(contextlib.ExitStack):
    kind = "sqlite"

    def __init__(self):
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.directory.chmod(0o755)

    def run_sql(self, statements):
        with contextlib.closing(sqlite3.connect(self.build_url())) as connection:
            connection.executescript(statements)

    def build_url(self):
        return str(self.directory / "shop.db")


@pytest.fixture(scope="package")
def get_database():
    databases = {}

    def start_once(name):
        if name not in databases:
            database = SqliteFile() if name == "sqlite" else SERVER_CLASSES[name](CERTIFICATE_DIRECTORY)
            stack.enter_context(database).run_sql(SCHEMA)
            if name != "sqlite":
                database.create_reader("reader")
            databases[name] = database
        return databases[name]

    with contextlib.ExitStack() as stack:
        yield start_once


@pytest.fixture(params=["sqlite", *SERVER_CLASSES])
def database(request, get_database):
    return get_database(request.param)


@pytest.fixture(params=SERVER_CLASSES)
def server(request, get_database):
    return get_database(request.param)


@pytest.fixture(params=[name for name, server in SERVER_CLASSES.items() if server.kind == "mysql"])
def mysql(request, get_database):
    return get_database(request.param)


@pytest.fixture
def postgres(get_database):
    return get_database("postgres")


@pytest.fixture
def connect_client(enter_context):
    """connect_client(DATABASE, CONFIG, URL) starts the daemon. CONFIG continues its `[limits]` table."""
    return lambda database, config="", url=None: enter_context(SqlClient(database, config, url))


@pytest.fixture
def apply_sql(enter_context):
    """apply_sql(DATABASE, SQL, CLEANUP_SQL) changes a shared database until the test ends."""
    cleanup = enter_context(contextlib.ExitStack())

    def run_with_cleanup(database, sql, cleanup_sql):
        database.run_sql(sql)
        cleanup.callback(database.run_sql, cleanup_sql)

    return run_with_cleanup
