"""Markdown output."""

from collections.abc import Iterable, Sequence

NOT_MEASURED = "–"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = ["| " + " | ".join(row) + " |" for row in [header, *rows]]
    print(f"{title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)


def format_duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs" if abs(seconds) < 1e-3 else f"{seconds * 1e3:,.2f} ms"


def format_target(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"
