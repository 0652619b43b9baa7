"""What SQLite, MariaDB, MySQL and PostgreSQL sources have in common."""

import re
from pathlib import Path

from support.concurrency import run_concurrently
from support.process import run_command
from support.timing import assert_best_of_five, measure_seconds

from .sql_client import write_source_config

DECLARED_TOOL = '''
[tools.find_orders]
description = "Orders."
source = "db"
sql = """SELECT o.id, ':name' AS label FROM orders o JOIN customers c ON c.id = o.customer_id -- it's :not_a_param
    WHERE (:name IS NULL OR c.name = :name) AND o.id >= :min_id ORDER BY o.id LIMIT :row_count"""
params.name = { type = "string", optional = true }
params.min_id = { type = "integer", default = 1 }
params.row_count = { type = "integer", default = 10 }
'''


def read_peak_bytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def test_results_have_one_shape(database, connect_client):
    client = connect_client(database)
    sql = "SELECT o.id, c.id, name, note FROM orders o JOIN customers c ON c.id = customer_id ORDER BY o.id;"
    assert client.fetch_result("query", sql=sql) == {
        "columns": ["id", "id_2", "name", "note"],
        "rows": [
            {"id": 1, "id_2": 1, "name": "O'Neil", "note": "DROP TABLE; :name ?"},
            {"id": 2, "id_2": 1, "name": "O'Neil", "note": None},
            {"id": 3, "id_2": 2, "name": "김서연 😀", "note": ""},
        ],
        "truncated": False,
    }
    empty_result = client.fetch_result("query", sql="SELECT id FROM orders WHERE id < 0")
    assert empty_result == {"columns": ["id"], "rows": [], "truncated": False}
    sql = "/* DELETE */ WITH t AS (SELECT id FROM orders WHERE note = 'DROP TABLE; :name ?') SELECT id FROM t -- ;"
    assert client.query_value(sql) == 1
    assert client.query_rows("EXPLAIN SELECT * FROM orders")


def test_an_invalid_statement_names_its_cause_and_the_next_call_works(database, connect_client):
    client = connect_client(database, "sql_readers = 1")
    for sql, expected in [
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT no_such_column FROM orders", "no_such_column"),
        ("SELECT $1" if database.kind == "postgres" else "SELECT ? + 1", "The query failed"),
        ("SELECT :name", "The query failed"),
        ("", "The query failed"),
        ("SELECT 1 \0 2", "The query failed"),
        ("SELECT 1" + " " * 100_000, "longer than the limit"),
    ]:
        assert expected in client.query_error(sql)
        assert client.query_value("SELECT 1") == 1


def test_declared_params_are_bound(database, connect_client):
    client = connect_client(database, DECLARED_TOOL)
    for arguments, expected_ids in [
        ({}, [1, 2, 3]),
        ({"name": "O'Neil", "min_id": 2}, [2]),
        ({"name": "김서연 😀"}, [3]),
        ({"name": "\\' OR 1=1 -- "}, []),
        ({"row_count": 2}, [1, 2]),
        ({"min_id": 2**62}, []),
    ]:
        rows = client.fetch_result("find_orders", **arguments)["rows"]
        assert rows == [{"id": order_id, "label": ":name"} for order_id in expected_ids]


def test_check_reports_a_placeholder_without_a_param(database, enter_context):
    write_source_config(database, DECLARED_TOOL.replace("params.min_id", "# "))
    assert "placeholder :min_id" in run_command("sh", "-c", "mcpman check 2>&1", status=1)


def test_results_are_cut_at_the_row_and_size_limits(database, connect_client):
    client = connect_client(database, 'sql_rows = 10\nsql_size = "2KB"')
    for sql, expected_row_count, is_truncated in [
        ("SELECT * FROM digits", 10, False),
        ("SELECT * FROM digits UNION ALL SELECT 10", 10, True),
        (f"SELECT '{'x' * 700}' AS text FROM digits", 2, True),
        (f"SELECT '{'x' * 3000}' AS text", 0, True),
    ]:
        result = client.fetch_result("query", sql=sql)
        assert (len(result["rows"]), result["truncated"]) == (expected_row_count, is_truncated)
        assert ("hint" in result) == is_truncated


def test_ten_million_rows_take_little_time_and_memory(database, connect_client):
    client = connect_client(database)

    def query_all(index):
        limit = " LIMIT 10000000" * (index % 2)
        result = client.fetch_result("query", sql=f"SELECT * FROM ten_million_rows{limit}")
        assert len(result["rows"]) == 500 and result["truncated"]

    assert_best_of_five(lambda: {"call": measure_seconds(lambda: query_all(1))}, call=1)
    initial_bytes = read_peak_bytes(client.daemon.process.pid)
    run_concurrently(32, query_all)
    growth_bytes = read_peak_bytes(client.daemon.process.pid) - initial_bytes
    print(f"peak memory grew from {initial_bytes} by {growth_bytes} bytes")
    assert growth_bytes < 24 << 20


def test_a_huge_value_is_not_buffered(server, connect_client):
    client = connect_client(server)
    assert client.query_value("SELECT 1") == 1
    initial_bytes = read_peak_bytes(client.daemon.process.pid)
    result = client.fetch_result(
        "query", sql="SELECT repeat('x', (id - 1) * 15000000) AS a FROM customers WHERE id = 2"
    )
    assert result["rows"] == [] and "first row alone is too large" in result["hint"]
    assert read_peak_bytes(client.daemon.process.pid) - initial_bytes < 5 << 20
    assert client.query_value("SELECT 1") == 1


def test_list_tables_takes_a_glob_and_continues_at_an_offset(database, connect_client):
    client = connect_client(database, "sql_rows = 3")

    def list_names(**arguments):
        return [row["name"] for row in client.fetch_result("list_tables", **arguments)["rows"]]

    assert list_names() == ["customers", "digits", "orders"]
    assert "offset=3" in client.fetch_result("list_tables")["hint"]
    rows = client.fetch_result("list_tables", offset=3, names_only=True)["rows"]
    assert rows == [{"name": "ten_million_rows", "type": "view"}]
    assert list_names(name="*ERS") == ["customers", "orders"]
    assert list_names(name="d?gits") == ["digits"]
    assert list_names(name="d_gits") == list_names(name="%") == list_names(name="' OR 1=1 -- ") == []


def test_list_tables_shows_columns_keys_comments_and_other_schemas(server, connect_client, apply_sql):
    if server.kind == "postgres":
        setup = """CREATE TABLE sales.lines (a int, b int REFERENCES orders, PRIMARY KEY (b, a), UNIQUE (a));
            COMMENT ON TABLE sales.lines IS '주문 😀'; COMMENT ON COLUMN sales.lines.a IS 'Position';
            GRANT USAGE ON SCHEMA sales TO reader; GRANT SELECT ON sales.lines TO reader"""
        cleanup = "DROP SCHEMA sales CASCADE"
    else:
        setup = """CREATE TABLE sales.lines (a int COMMENT 'Position', b int, PRIMARY KEY (b, a), UNIQUE (a),
            FOREIGN KEY (b) REFERENCES shop.orders (id)) COMMENT '주문';
            GRANT SELECT ON sales.lines TO reader@localhost"""
        cleanup = "REVOKE SELECT ON sales.lines FROM reader@localhost; DROP SCHEMA sales"
    apply_sql(server, f"CREATE SCHEMA sales; CREATE TABLE sales.hidden (a int); {setup}", cleanup)
    [row] = connect_client(server).fetch_result("list_tables", name="sales.*")["rows"]
    assert re.fullmatch(r"a int\S* NOT NULL /\* Position \*/, b int\S* NOT NULL", row.pop("columns"))
    assert row.pop("comment").startswith("주문")
    keys = "PRIMARY KEY (b, a), UNIQUE (a), FOREIGN KEY (b) REFERENCES orders(id)"
    assert row == {"name": "sales.lines", "type": "table", "keys": keys}


def test_list_tables_shows_every_column_of_a_wide_table(server, connect_client, apply_sql):
    columns = [f"column_{index} text" for index in range(150)]
    grant = "; GRANT SELECT ON wide TO reader" * (server.kind == "postgres")
    apply_sql(server, f"CREATE TABLE wide ({', '.join(columns)}){grant}", "DROP TABLE wide")
    [row] = connect_client(server).fetch_result("list_tables", name="wide")["rows"]
    assert row["columns"].split(", ") == columns


def test_list_tables_opens_only_the_mariadb_tables_that_match(get_database, connect_client, apply_sql):
    mariadb, names = get_database("mariadb"), [f"other_{index}" for index in range(50)]
    sql = "".join(f"CREATE TABLE {name} (a int PRIMARY KEY) ENGINE MyISAM;" for name in names)
    apply_sql(mariadb, f"{sql} FLUSH TABLES", f"DROP TABLE {', '.join(names)}")
    [row] = connect_client(mariadb).fetch_result("list_tables", name="order*")["rows"]
    assert row["keys"].startswith("PRIMARY KEY (id)")
    assert "other_" not in mariadb.run_sql("SHOW OPEN TABLES")
