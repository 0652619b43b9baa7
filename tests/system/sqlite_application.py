"""An application that connects per request, as PHP does. Reads actions as JSON lines, and replies to each."""

import contextlib
import json
import os
import random
import sqlite3
import sys
import time

DATABASE, ACCOUNT_COUNT = sys.argv[1], int(sys.argv[2])
kept_connections = contextlib.ExitStack()


def connect(path=DATABASE):
    return contextlib.closing(sqlite3.connect(path, timeout=5, isolation_level=None))


def replace_database(generation, journal_mode):
    with connect(f"{DATABASE}.new") as connection:
        connection.executescript(f"""
            PRAGMA journal_mode = {journal_mode};
            CREATE TABLE state AS SELECT 0 commit_count;
            CREATE TABLE accounts AS
                WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {ACCOUNT_COUNT})
                SELECT {generation} generation, 0 balance, 0 update_count, zeroblob(200) padding FROM n""")
    os.chmod(f"{DATABASE}.new", 0o644)
    os.replace(f"{DATABASE}.new", DATABASE)


def keep_connection(is_kept):
    kept_connections.close()
    if is_kept:
        kept_connections.enter_context(connect()).execute("SELECT * FROM state").fetchall()


def write_transfers(seconds, pause_seconds, checkpoints):
    """Commits at least once."""
    deadline, commit_count, errors = time.monotonic() + seconds, 0, []
    while True:
        payer, payee = random.sample(range(1, ACCOUNT_COUNT + 1), 2)
        try:
            with connect() as connection:
                connection.executescript(f"""
                    BEGIN IMMEDIATE;
                    UPDATE accounts SET balance = balance - 7, update_count = update_count + 1 WHERE rowid = {payer};
                    UPDATE accounts SET balance = balance + 7, update_count = update_count + 1 WHERE rowid = {payee};
                    UPDATE state SET commit_count = commit_count + 1;
                    COMMIT""")
                commit_count += 1
                if checkpoints:
                    mode = random.choice(["PASSIVE", "FULL", "RESTART", "TRUNCATE"])
                    connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
        except sqlite3.Error as error:
            errors.append(str(error))
        if time.monotonic() >= deadline:
            return {"commit_count": commit_count, "errors": errors}
        time.sleep(pause_seconds)


# SQLite creates each -wal and -shm file with this umask, and then gives it the mode of the database.
os.umask(0o077)
ACTIONS = {"replace": replace_database, "keep_connection": keep_connection, "write": write_transfers}
for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(ACTIONS[name](*arguments)))
