"""The check of an account's privileges, `init` and `doctor`."""

import subprocess

import pytest

from support import daemon
from support.databases import PASSWORD, Mysql
from support.process import run_command, wait_until

from .sql_client import PASSWORD_PREFIX, write_source_config

REFUSAL = "`query` refuses this database account"
# Each grant, with the text that its refusal must contain.
GRANTS = {
    "postgres": {
        "INSERT ON orders": "INSERT on orders",
        "UPDATE (note) ON orders": "UPDATE on orders",
        "TRUNCATE ON digits": "TRUNCATE on digits",
        "CREATE ON SCHEMA public": "CREATE on SCHEMA public",
        "CREATE ON DATABASE shop": "CREATE on DATABASE shop",
        "USAGE ON SEQUENCE counter": "USAGE on counter",
        "EXECUTE ON FUNCTION pg_read_file(text)": "pg_read_file",
        "pg_read_server_files": "pg_read_server_files",
        "pg_execute_server_program": "pg_execute_server_program",
        "pg_signal_backend": "pg_signal_backend",
        "postgres": "SUPERUSER",
    },
    "mysql": {
        "INSERT ON shop.orders": "INSERT on `shop`.`orders`",
        "UPDATE (note) ON shop.orders": "UPDATE on `shop`.`orders`",
        "DROP ON other.*": "DROP on `other`.*",
        "LOCK TABLES ON shop.*": "LOCK TABLES",
        "EXECUTE ON shop.*": "EXECUTE",
        "FILE ON *.*": "FILE on *.*",
        "SHUTDOWN ON *.*": "SHUTDOWN",
    },
}
WORDPRESS_TABLES = ["posts", "postmeta", "terms", "users", "usermeta", "options", "woocommerce_api_keys"]


def format_account(server, name):
    return name if server.kind == "postgres" else f"{name}@localhost"


def run_mcpman(*arguments, status=0, **variables):
    """Returns stdout and stderr."""
    output = run_command("mcpman", *arguments, env=variables, status=status, stderr=subprocess.STDOUT)
    assert PASSWORD_PREFIX not in output
    return output


def drop_account(server, name):
    return f"DROP OWNED BY {name}; DROP ROLE {name}" if server.kind == "postgres" else f"DROP USER {name}@localhost"


def extract_statements(text):
    lines = [line for line in text.splitlines() if line.startswith(("CREATE ", "GRANT ", "REVOKE "))]
    return "\n".join(lines).replace("CHOOSE_A_PASSWORD", PASSWORD)


def test_each_privilege_beyond_reading_is_refused_through_roles_too(server, connect_client, apply_sql):
    server.create_reader("member")
    account = format_account(server, "member")
    # Neither role is active at login.
    setup = f"CREATE ROLE near; CREATE ROLE far; GRANT far TO near; GRANT near TO {account}"
    cleanup = f"{drop_account(server, 'member')}; DROP ROLE near; DROP ROLE far"
    if server.kind == "postgres":
        setup += "; ALTER ROLE member NOINHERIT; CREATE SEQUENCE counter"
        cleanup += "; DROP SEQUENCE counter"
    apply_sql(server, setup, cleanup)
    client = connect_client(server, 'upstream_connection_age = "1ms"', server.build_url("member"))
    for grantee in account, "far":
        for grant, expected in GRANTS[server.kind].items():
            server.run_sql(f"GRANT {grant} TO {grantee}")
            is_error, text = client.call_tool("query", sql="SELECT 1")
            server.run_sql(f"REVOKE {grant} FROM {grantee}")
            assert is_error and REFUSAL in text and expected in text, (grantee, grant, text)
    assert client.query_value("SELECT 1") == 1


def test_a_postgres_owner_is_refused_even_without_privileges(postgres, connect_client, apply_sql):
    sql = "CREATE TABLE owned (a int); ALTER TABLE owned OWNER TO reader; REVOKE ALL ON owned FROM reader"
    apply_sql(postgres, sql, "DROP TABLE owned")
    assert "objects of its own" in connect_client(postgres).query_error("SELECT 1")


def test_a_postgres_privilege_in_an_inaccessible_schema_does_not_count(postgres, connect_client, apply_sql):
    sql = "CREATE SCHEMA cron; CREATE TABLE cron.runs (a int); GRANT DELETE ON cron.runs TO PUBLIC"
    apply_sql(postgres, sql, "DROP SCHEMA cron CASCADE")
    assert connect_client(postgres).query_value("SELECT 1") == 1
    postgres.run_sql("GRANT USAGE ON SCHEMA cron TO reader")
    assert "DELETE on cron.runs" in connect_client(postgres).query_error("SELECT 1")


@pytest.mark.parametrize("privilege", ["INSERT", "UPDATE", "DELETE"])
def test_a_privilege_of_the_same_name_on_another_host_is_refused(mysql, connect_client, apply_sql, privilege):
    sql = f"CREATE USER member@localhost IDENTIFIED BY '{PASSWORD}'; CREATE USER member@'%'"
    apply_sql(mysql, f"{sql}; GRANT SELECT, {privilege} ON shop.* TO member@'%'", "DROP USER member@localhost, member")
    client = connect_client(mysql, url=mysql.build_url("member"))
    assert f"it has {privilege} on the database" in client.query_error("SELECT 1")


def test_a_refusal_stays_short_with_many_schemas(postgres, connect_client, apply_sql):
    names = [f"tenant_{index}" for index in range(200)]
    sql = "".join(f"CREATE SCHEMA {name} AUTHORIZATION reader CREATE TABLE t (a int);" for name in names)
    apply_sql(postgres, sql, f"DROP SCHEMA {', '.join(names)} CASCADE")
    text = connect_client(postgres).query_error("SELECT 1")
    assert len(text) < 4200 and text.endswith(";\n-- More statements follow. `mcpman doctor` prints all of them.")


def test_init_and_doctor_warn_if_the_servers_password_hashes_are_readable(server, enter_context, apply_sql):
    grant = "pg_read_all_data" if server.kind == "postgres" else "SELECT ON *.*"
    account = format_account(server, "reader")
    apply_sql(server, f"GRANT {grant} TO {account}", f"REVOKE {grant} FROM {account}")
    expected = (
        f"can read the password hashes, tokens or keys in {'pg_authid' if server.kind == 'postgres' else 'mysql.'}"
    )
    assert expected in run_mcpman("init", server.kind, DATABASE_URL=server.build_url())
    run_command("install", "-d", "-o", "mcpman", daemon.STATE_DIRECTORY)
    write_source_config(server)
    assert expected in run_mcpman("doctor", "--no-socket")


def test_the_check_leaves_the_default_role_active(mysql, connect_client, apply_sql):
    preposition = "TO" if isinstance(mysql, Mysql) else "FOR"
    apply_sql(
        mysql,
        f"""CREATE USER member@localhost IDENTIFIED BY '{PASSWORD}'; CREATE ROLE reading; CREATE ROLE unused;
        GRANT SELECT ON shop.* TO reading; GRANT reading TO member@localhost; GRANT unused TO member@localhost;
        SET DEFAULT ROLE reading {preposition} member@localhost""",
        "DROP USER member@localhost; DROP ROLE reading; DROP ROLE unused",
    )
    client = connect_client(mysql, url=mysql.build_url("member"))
    assert [client.query_value("SELECT count(*) FROM digits") for _ in range(2)] == [10, 10]


def test_a_later_grant_is_noticed_and_the_refusal_creates_a_reading_account(server, connect_client, apply_sql):
    tool = '[tools.write]\ndescription = "W."\nsource = "db"\nsql = "INSERT INTO digits VALUES (10) RETURNING digit"'
    client = connect_client(server, tool)
    assert client.query_value("SELECT 1") == 1
    # MySQL has no PUBLIC. MariaDB and PostgreSQL apply it to the new account too.
    grantee = "reader@localhost" if isinstance(server, Mysql) else "PUBLIC"
    apply_sql(
        server,
        f"GRANT INSERT ON digits TO {grantee}",
        f"GRANT INSERT ON digits TO {grantee}; REVOKE INSERT ON digits FROM {grantee}",
    )
    wait_until(lambda: client.call_tool("query", sql="SELECT 1")[0], timeout=5)
    assert client.fetch_result("list_tables")["rows"]
    assert client.call_tool("write")[0]
    apply_sql(server, extract_statements(client.query_error("SELECT 1")), drop_account(server, "mcpman_reader"))
    assert (
        connect_client(server, url=server.build_url("mcpman_reader")).query_value("SELECT count(*) FROM digits") == 10
    )


def test_init_lists_the_tables_and_writes_a_working_configuration(server, enter_context):
    output = run_mcpman("init", server.kind, "--output", daemon.CONFIG_FILE, DATABASE_URL=server.build_url())
    assert ".customers\n" in output and ".ten_million_rows\n" in output and "warning" not in output
    assert PASSWORD_PREFIX not in daemon.CONFIG_FILE.read_text()
    assert "O'Neil" in run_mcpman("call", "query", "sql=SELECT * FROM customers", DATABASE_URL=server.build_url())
    assert "set DATABASE_URL" in run_mcpman("init", server.kind, status=1)
    wrong_url = server.build_url(password=PASSWORD + "x")
    assert "cannot connect to the database shop" in run_mcpman("init", server.kind, status=1, DATABASE_URL=wrong_url)


def test_the_statements_for_wordpress_omit_the_tables_with_secrets(server, connect_client, apply_sql):
    names = [f"site7_{name}" for name in WORDPRESS_TABLES]
    apply_sql(server, "".join(f"CREATE TABLE {name} (a int);" for name in names), f"DROP TABLE {', '.join(names)}")
    server.create_reader("wordpress")
    apply_sql(server, "SELECT 1", drop_account(server, "wordpress"))
    url = server.build_url("wordpress")
    assert "password hashes, tokens or keys in site7_options" in run_mcpman("init", server.kind, DATABASE_URL=url)
    server.run_sql(f"GRANT ALL ON site7_posts TO {format_account(server, 'wordpress')}")
    output = run_mcpman("init", server.kind, DATABASE_URL=url)
    assert REFUSAL in output
    apply_sql(server, extract_statements(output), drop_account(server, "mcpman_reader"))
    client = connect_client(server, url=server.build_url("mcpman_reader"))
    assert [row["name"] for row in client.fetch_result("list_tables")["rows"]] == sorted(names[:3])
    assert "denied" in client.query_error("SELECT * FROM site7_users")


def test_doctor_checks_the_login_and_the_privileges(server, enter_context, apply_sql):
    def run_doctor(url, status):
        write_source_config(server, url=url)
        [line] = [
            line for line in run_mcpman("doctor", "--no-socket", status=status).splitlines() if "source db" in line
        ]
        return line

    run_command("install", "-d", "-o", "mcpman", daemon.STATE_DIRECTORY)
    assert "a reading account; readable tables and views: 4" in run_doctor(server.build_url(), 0)
    assert "cannot connect" in run_doctor(server.build_url(password=PASSWORD + "x"), 1)
    account = format_account(server, "reader")
    apply_sql(server, f"GRANT DELETE ON orders TO {account}", f"REVOKE DELETE ON orders FROM {account}")
    assert REFUSAL in run_doctor(server.build_url(), 1)
