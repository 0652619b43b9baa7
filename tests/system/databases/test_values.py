"""Values arrive exactly."""

import json
import random
from decimal import Decimal

from support.databases import Mysql

BLOB = {"type": "blob", "bytes": 2, "base64": "AP8="}
DECIMAL = "12345678901234567890.123456789012345678901234567890"


def query_exact_rows(client, sql):
    return json.loads(client.fetch_text("query", sql=sql), parse_float=Decimal)["rows"]


def test_postgres_values(postgres, connect_client, apply_sql):
    apply_sql(
        postgres,
        """CREATE TYPE mood AS ENUM ('sad', 'very happy'); CREATE DOMAIN quantity AS int;
        ALTER ROLE reader SET DateStyle = German; ALTER ROLE reader SET bytea_output = escape;
        ALTER ROLE reader SET extra_float_digits = -5""",
        "DROP TYPE mood; DROP DOMAIN quantity; ALTER ROLE reader RESET ALL",
    )
    client = connect_client(postgres)
    for expression, expected in [
        (DECIMAL, DECIMAL),
        ("'NaN'::numeric", "NaN"),
        ("9223372036854775807", 2**63 - 1),
        ("0.1::float4", Decimal("0.1")),
        ("0.1::float8 + 0.2::float8", Decimal("0.30000000000000004")),
        ("'-Infinity'::float8", {"type": "real", "value": "-Inf"}),
        ("true", True),
        ("date '2024-02-29'", "2024-02-29"),
        ("timestamp '2024-02-29 01:02:03.000004'", "2024-02-29 01:02:03.000004"),
        ("timestamptz '2024-02-29 01:02:03+00'", "2024-02-29 10:02:03+09"),
        ("timetz '01:02:03-03:30'", "01:02:03-03:30"),
        ("interval '1 month 2 seconds'", "1 mon 00:00:02"),
        (f"""'{{"a": [{DECIMAL}, null],\n"b": {{}}}}'::json""", {"a": [Decimal(DECIMAL), None], "b": {}}),
        ("""'"5"'::jsonb""", "5"),
        (r"""'"\ud800"'::json""", r'"\ud800"'),
        ("ARRAY[[1, NULL], [3, 4]]", [[1, None], [3, 4]]),
        ("ARRAY['NULL', NULL, '', '1']", ["NULL", None, "", "1"]),
        ("'{}'::int[]", []),
        ("'[0:1]={1,2}'::int[]", "[0:1]={1,2}"),
        ("ARRAY[1.10]", ["1.10"]),
        ("""ARRAY['{"a": "}"}'::jsonb]""", [{"a": "}"}]),
        ("ARRAY['very happy'::mood]", ["very happy"]),
        ("ARRAY[2::quantity]", [2]),
        ("ARRAY[box '(1,1),(0,0)', box '(2,2),(0,0)']", ["(1,1),(0,0)", "(2,2),(0,0)"]),
        ("'sad'::mood", "sad"),
        ("2::quantity", 2),
        ("'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        (r"'\x00ff'::bytea", BLOB),
        ("int4range(1, 5)", "[1,5)"),
        ("ROW(1, 'a b')", '(1,"a b")'),
    ]:
        assert query_exact_rows(client, f"SELECT {expression} AS a") == [{"a": expected}], expression


def test_postgres_binds_a_list_as_an_array_or_as_json(postgres, connect_client):
    client = connect_client(
        postgres,
        """[tools.echo]
        description = "Echo."
        source = "db"
        sql = "SELECT :items::text[] AS a, :items::jsonb AS b, (SELECT name FROM customers WHERE id = ANY(:ids)) AS c"
        params = { items = { type = "array" }, ids = { value = [1, 7] } }""",
    )
    generator = random.Random(1)
    parts = ['"', "\\", "{", "}", ",", " ", "NULL", "'", "é", "\n"]
    items = [None, *("".join(generator.choices(parts, k=generator.randrange(4))) for _ in range(300))]
    assert client.fetch_result("echo", items=items)["rows"] == [{"a": items, "b": items, "c": "O'Neil"}]


def test_an_error_does_not_quote_a_secret_param(postgres, connect_client):
    tool = '[tools.t]\ndescription = "T."\nsource = "db"\nsql = "SELECT :key::int"\nparams.key = { secret = true }'
    is_error, text = connect_client(postgres, tool).call_tool("t", key="key-4f2a")
    assert is_error and "invalid input syntax" in text and "key-4f2a" not in text


def test_mysql_values(mysql, connect_client, apply_sql):
    document = '{"a": [1, null]}'
    cases = [
        ("decimal(50, 30)", DECIMAL, DECIMAL),
        ("bigint", "-9223372036854775808", -(2**63)),
        ("bigint unsigned", "18446744073709551615", 2**64 - 1),
        ("float", "0.1", Decimal("0.1")),
        ("double", "0.30000000000000004", Decimal("0.30000000000000004")),
        ("boolean", "true", 1),
        ("bit(10)", "b'1000000001'", 513),
        ("year", "2024", 2024),
        ("date", "'2024-02-29'", "2024-02-29"),
        ("datetime", "'0000-00-00 00:00:00'", "0000-00-00 00:00:00"),
        ("datetime(6)", "'2024-02-29 00:00:00.000004'", "2024-02-29 00:00:00.000004"),
        # The server's time zone is +09:00.
        ("timestamp(3) NULL", "'2024-02-29 10:02:03.5'", "2024-02-29 01:02:03.500+00:00"),
        ("time(1)", "'-838:00:01.5'", "-838:00:01.5"),
        # In MariaDB, JSON is an alias of LONGTEXT.
        ("json", f"'{document}'", json.loads(document) if isinstance(mysql, Mysql) else document),
        ("enum('sad', 'happy')", "'happy'", "happy"),
        ("set('a', 'b')", "'a,b'", "a,b"),
        ("varbinary(9)", "x'00ff'", BLOB),
        ("blob", "x'00ff'", BLOB),
        ("text CHARACTER SET latin1", "'café'", "café"),
        ("varchar(9) COLLATE utf8mb4_bin", "'😀'", "😀"),
    ]
    if not isinstance(mysql, Mysql):
        cases.append(("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"))
    columns = ", ".join(f"c{index} {column_type}" for index, (column_type, _, _) in enumerate(cases))
    values = ", ".join(literal for _, literal, _ in cases)
    sql = f"SET sql_mode = ''; CREATE TABLE samples ({columns}); INSERT INTO samples VALUES ({values})"
    apply_sql(mysql, sql, "DROP TABLE samples")
    client = connect_client(mysql)
    [row] = query_exact_rows(client, "SELECT * FROM samples")
    assert list(row.values()) == [expected for _, _, expected in cases]
    assert client.query_value("SELECT length(group_concat(repeat('x', 500))) FROM digits") == 5009


def test_a_result_that_the_mysql_server_cut_is_marked(mysql, connect_client):
    client = connect_client(mysql)
    cases = {
        "SELECT length(group_concat(repeat('x', 200000))) FROM digits": "was cut",
        "SELECT length(repeat('x', 100000000))": "max_allowed_packet",
    }
    # MySQL fails this one.
    if not isinstance(mysql, Mysql):
        sql = "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 5000) SELECT max(n) FROM t"
        cases[sql] = "max_recursive_iterations"
    for sql, expected in cases.items():
        result = client.fetch_result("query", sql=sql)
        assert result["truncated"] and expected in result["warning"], result
        assert "warning" not in client.fetch_result("query", sql="EXPLAIN SELECT 1")


def test_a_mysql_conversion_warning_is_shown_without_a_secret_param(mysql, connect_client):
    sql = "SELECT CAST(CONCAT(:key) AS signed) AS a"
    tool = f'[tools.t]\ndescription = "T."\nsource = "db"\nsql = "{sql}"\nparams.key = {{ secret = true }}'
    result = connect_client(mysql, tool).fetch_result("t", key="key-4f2a")
    assert (result["rows"], result["truncated"]) == ([{"a": 0}], False)
    assert result["warning"] == "Truncated incorrect INTEGER value: '[secret]'"


def test_a_quoted_colon_that_the_mysql_driver_misreads_gets_a_remedy(mysql, connect_client):
    client = connect_client(mysql)
    assert "put a space after" in client.query_error("SELECT 5-'1' AS a, 'mailto:ann' AS b")
    assert client.query_rows("SELECT 5- '1' AS a, 'mailto:ann' AS b") == [{"a": 4, "b": "mailto:ann"}]
    assert "placeholders" in client.query_error("SELECT :name, ?")


def test_an_oversized_postgres_error_is_not_a_truncated_result(postgres, connect_client):
    sql = "SELECT repeat('x', 2000000 + (random() * 0)::int)::int"
    assert "too large" in connect_client(postgres).query_error(sql)


def test_a_bit_value_is_the_same_in_a_column_and_in_an_expression(mysql, connect_client, apply_sql):
    # 53 is the code of the digit 5.
    cases = [(1, 0), (1, 1), (8, 53), (10, 513), (16, 0x3535), (64, 2**64 - 1)]
    if not isinstance(mysql, Mysql):
        cases.append((8, 5))
    columns = ", ".join(f"c{index} bit({width})" for index, (width, _) in enumerate(cases))
    values = ", ".join(str(value) for _, value in cases)
    apply_sql(mysql, f"CREATE TABLE bits ({columns}); INSERT INTO bits VALUES ({values})", "DROP TABLE bits")
    client = connect_client(mysql)
    for template in "{}", "max({})", "coalesce({})", "(SELECT {} FROM bits)":
        expressions = ", ".join(template.format(f"c{index}") for index in range(len(cases)))
        for suffix in "", f"UNION SELECT {expressions} FROM bits":
            [row] = client.query_rows(f"SELECT {expressions} FROM bits {suffix}")
            assert list(row.values()) == [value for _, value in cases], (template, suffix)
