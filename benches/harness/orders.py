"""The table and the query of the SQL benchmarks."""

import sqlite3
from contextlib import closing
from pathlib import Path

from support.client import Json

SCHEMA = """CREATE TABLE orders
    (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, total DOUBLE PRECISION, placed TEXT, note TEXT)"""
SQL = "SELECT id, customer, item, total, placed, note FROM orders WHERE id > 1000 ORDER BY id LIMIT 500"


def create_database(path: Path) -> Json:
    """Returns the expected result of `SQL`."""
    items = ["SDI cable, 10 m", '27" monitor', "방송용 마이크", "Capture card"]
    notes = [None, "Leave at the front desk.\nCall first.", "빠른 배송 부탁드립니다"]
    orders = [
        (
            order_id,
            f"customer{order_id % 97}@example.com",
            items[order_id % 4],
            order_id * 37 % 9000 / 100,
            f"2024-05-{order_id % 28 + 1:02}",
            notes[order_id % 3],
        )
        for order_id in range(1, 10_001)
    ]
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(SCHEMA)
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?)", orders)
        cursor = database.execute(SQL)
        columns = [column[0] for column in cursor.description]
        return {
            "columns": columns,
            "rows": [dict(zip(columns, row, strict=True)) for row in cursor],
            "truncated": False,
        }


def dump_database(path: Path) -> str:
    """Returns SQL that creates the same table on a database server."""

    def format_literal(value: object) -> str:
        return "NULL" if value is None else f"'{value}'"

    with closing(sqlite3.connect(path)) as database:
        rows = [f"({', '.join(map(format_literal, row))})" for row in database.execute("SELECT * FROM orders")]
    return f"{SCHEMA}; INSERT INTO orders VALUES {', '.join(rows)}"
