"""Nothing that `query` accepts changes data, a file or another call's session."""

import pytest

from support.concurrency import run_in_background
from support.databases import Mysql
from support.process import wait_until

from .sql_client import build_sleep_sql, count_statements

COMMON_WRITES = [
    "DELETE FROM digits",
    "DELETE FROM digits RETURNING digit",
    "INSERT INTO digits VALUES (10) RETURNING digit",
    "WITH deleted AS (DELETE FROM digits RETURNING digit) SELECT * FROM deleted",
    "WITH t AS (SELECT 1) UPDATE digits SET digit = 0",
    "SELECT 1; DELETE FROM digits",
    "SELECT 1; SELECT 2",
    "COMMIT; DELETE FROM digits",
    "COMMIT",
    "/*! DELETE FROM digits */",
    "/*M! DELETE FROM digits */",
    "DROP TABLE digits",
    "CREATE TEMPORARY TABLE scratch AS SELECT 1 AS a",
    "SELECT 1 AS a INTO scratch",
    "SET TRANSACTION READ WRITE",
    "SELECT * FROM digits FOR UPDATE",
]
WRITES = {
    "sqlite": ["VACUUM INTO '{file}'", "ATTACH '{file}' AS other", "PRAGMA query_only = 0"],
    "postgres": [
        "COPY digits TO '{file}'",
        "COPY digits TO PROGRAM 'touch {file}'",
        "COPY digits TO STDOUT",
        "COPY digits FROM STDIN",
        "SELECT lo_export(1, '{file}')",
        "SELECT pg_read_file('PG_VERSION')",
        "DO $$ BEGIN DELETE FROM digits; END $$",
        "EXPLAIN ANALYZE DELETE FROM digits",
        "SET search_path = other",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "SELECT set_config('role', 'postgres', true)",
        "LOCK TABLE digits IN ACCESS SHARE MODE",
        "SELECT lo_create(0)",
        "LISTEN channel",
        "PREPARE TRANSACTION 'a'",
        "ALTER ROLE reader PASSWORD 'changed'",
        "SELECT pg_logical_emit_message(false, 'a', 'b')",
    ],
    "mysql": [
        "SELECT * FROM digits INTO OUTFILE '{file}'",
        "SELECT 1 /*! INTO DUMPFILE '{file}' */",
        "SELECT 1 /*!; DELETE FROM digits */",
        "LOAD DATA LOCAL INFILE '{file}' INTO TABLE digits",
        "SET @a = 1",
        "SET GLOBAL max_connections = 10",
        "SET PASSWORD = PASSWORD('changed')",
        "SET STATEMENT tx_read_only = 0 FOR DELETE FROM digits RETURNING digit",
        "BEGIN NOT ATOMIC SELECT 1; COMMIT; END",
        "EXECUTE IMMEDIATE 'DELETE FROM digits'",
        "LOCK TABLES digits READ",
        "FLUSH TABLES WITH READ LOCK",
        "HANDLER digits OPEN",
        "OPTIMIZE TABLE digits",
        "ANALYZE TABLE digits",
        "/*! CHECK */ TABLE digits",
        "XA START 'a'",
        "USE information_schema",
        # These would return the hash of the password.
        "SHOW GRANTS",
        "SHOW CREATE USER CURRENT_USER",
    ],
}


def test_writes_are_rejected(database, connect_client):
    client, file = connect_client(database), database.directory / "written"
    for sql in COMMON_WRITES + WRITES[database.kind]:
        client.query_error(sql.format(file=file))
    assert client.query_rows("SELECT * FROM digits ORDER BY 1") == [{"digit": digit} for digit in range(10)]
    assert not file.exists()


def test_a_postgres_function_cannot_write_with_its_owners_privileges(postgres, connect_client, apply_sql):
    apply_sql(
        postgres,
        """CREATE TABLE hits (id serial);
        CREATE FUNCTION add_hit() RETURNS int LANGUAGE sql SECURITY DEFINER
            AS 'INSERT INTO hits DEFAULT VALUES RETURNING id'""",
        "DROP FUNCTION add_hit; DROP TABLE hits",
    )
    client = connect_client(postgres)
    assert "read-only transaction" in client.query_error("SELECT add_hit()")
    client.query_error("SELECT set_config('transaction_read_only', NULL, true), add_hit()")
    client.query_error("UPDATE pg_settings SET setting = NULL WHERE name = 'transaction_read_only'")
    client.query_error(
        "EXPLAIN ANALYZE UPDATE pg_settings SET setting = NULL WHERE name IN ('transaction_read_only', 'work_mem') "
        "AND CASE WHEN name = 'work_mem' THEN add_hit() > 0 ELSE true END"
    )
    # A rollback would not restore the sequence.
    assert postgres.run_sql("SELECT is_called, (SELECT count(*) FROM hits) FROM hits_id_seq") == "f\t0"


@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM"])
def test_a_mysql_function_cannot_write_with_its_owners_privileges(mysql, connect_client, apply_sql, engine):
    apply_sql(
        mysql,
        f"""CREATE TABLE hits (a int) ENGINE {engine};
        DELIMITER //
        CREATE FUNCTION add_hit() RETURNS int BEGIN INSERT INTO hits VALUES (1); RETURN 1; END //
        CREATE VIEW new_hit AS SELECT add_hit() AS a""",
        "DROP VIEW new_hit; DROP FUNCTION add_hit; DROP TABLE hits",
    )
    client = connect_client(mysql)
    assert "READ ONLY transaction" in client.query_error("SELECT * FROM new_hit")
    for sql in [
        "SELECT add_hit()",
        "SET STATEMENT tx_read_only = 0 FOR SELECT * FROM new_hit",
        "SHOW TABLES WHERE (SELECT a FROM new_hit)",
        "EXPLAIN SELECT * FROM (SELECT * FROM new_hit) t",
    ]:
        client.call_tool("query", sql=sql)
        assert mysql.run_sql("SELECT count(*) FROM hits") == "0", sql


def test_no_setting_or_lock_reaches_the_next_call_on_a_connection(server, connect_client, apply_sql):
    client = connect_client(server, "sql_readers = 1")
    if server.kind == "postgres":
        function = "change_path() RETURNS text RETURN set_config('search_path', 'other', false)"
        apply_sql(server, f"CREATE FUNCTION {function}", "DROP FUNCTION change_path")
        change = "change_path(), pg_advisory_lock(1), setseed(0.5)"
        state = "pg_backend_pid(), current_setting('search_path'), (SELECT count(*) FROM pg_locks WHERE objid = 1)"
        random_sql = "SELECT random()"
    else:
        change = "@a := 1, get_lock('a', 0), last_insert_id(7), rand(1)"
        state = "connection_id(), @a, is_free_lock('a'), last_insert_id()"
        random_sql = "SELECT rand()"
    initial_state, random_values = client.query_rows(f"SELECT {state}"), set()
    for _ in range(2):
        client.query_rows(f"SELECT {change}")
        assert client.query_rows(f"SELECT {state}") == initial_state
        random_values.add(client.query_value(random_sql))
    assert len(random_values) == 2
    client.query_error(f"SELECT {change} UNION ALL SELECT {change} WHERE (SELECT digit FROM digits) = 1")
    assert client.query_rows(f"SELECT {state}") == initial_state


def test_a_call_cannot_stop_another(server, connect_client):
    client = connect_client(server)
    with run_in_background(1, lambda _: client.query_value(build_sleep_sql(server, 2))) as results:
        wait_until(lambda: count_statements(server, "sleep") == 1)
        if server.kind == "postgres":
            pid = server.run_sql("SELECT pid FROM pg_stat_activity WHERE usename = 'reader' AND query LIKE '%sleep%'")
            statements = [
                f"SELECT pg_terminate_backend({pid})",
                f"SELECT pg_catalog.PG_CANCEL_BACKEND/**/({pid})",
                f'SELECT U&"pg_c\\0061ncel_backend"({pid})',
                f"SELECT query_to_xml('SELECT pg_cancel' || '_backend({pid})', true, true, '')",
                f"SELECT ts_stat('SELECT pg_cancel' || '_backend({pid})::text::tsvector')",
            ]
        else:
            pid = server.run_sql("SELECT id FROM information_schema.PROCESSLIST WHERE info LIKE 'SELECT sleep%'")
            statements = [f"KILL {pid}", f"KILL QUERY {pid}", f"/*! KILL {pid} */", f"EXECUTE IMMEDIATE 'KILL {pid}'"]
        for sql in statements:
            client.query_error(sql)
    assert results == ["" if server.kind == "postgres" else 0]


def test_mysql_statements_that_describe_the_schema_work(mysql, connect_client):
    client = connect_client(mysql)
    for sql in ["SHOW TABLES", "show create table orders", "DESCRIBE orders", "SHOW INDEX FROM orders"]:
        assert client.query_rows(sql), sql
    assert client.query_rows("TABLE orders" if isinstance(mysql, Mysql) else "VALUES (1)")
