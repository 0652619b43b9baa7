"""Prints the measurements of the Apache part, and compares mcpman's with its targets."""

from argparse import Namespace
from statistics import median

from load import WORKLOADS, Sample
from servers import LABELS
from tables import NOT_MEASURED, format_duration, format_target, print_table

# One sample per round, by server kind and workload name.
Samples = dict[tuple[str, str], list[Sample]]

# (required, goal) for the CPU time of tuned rmcp divided by mcpman's.
CPU_RATIO_TARGETS = {
    "list": (1.7, 2.0),
    "call": (1.6, 2.0),
    "session": (1.6, 2.0),
    "large": (5.0, 8.0),
    "select": (1.2, 2.0),
    "select-large": (1.2, 2.0),
    "fields-large": (3.0, 5.0),
}
# (required, goal) for the CPU time of a call in a session on Redis divided by that on files.
REDIS_RATIO_TARGETS = (2.0, 1.5)
# (required, goal) in MB, in the order of `get_memory_megabytes`.
MEMORY_TARGETS = {
    "Memory, idle": (4, 2),
    "Memory, 2 KB calls": (12, 6),
    "Memory, after 1 MB `select`": (40, 16),
}
# Row title, numerator and denominator.
RATIO_ROWS = [
    ("`rmcp`'s CPU ÷ mcpman's", "rmcp", "mcpman"),
    ("Tuned `rmcp`'s CPU ÷ mcpman's", "rmcp-tuned", "mcpman"),
    ("mcpman's CPU ÷ the baseline's", "mcpman", "baseline"),
    ("mcpman's CPU on Redis ÷ on files", "redis", "mcpman"),
]


def format_cell(rounds: list[Sample] | None) -> str:
    if not rounds:
        return NOT_MEASURED
    cpu_seconds = median(sample.cpu_seconds_per_call for sample in rounds)
    return f"{format_duration(cpu_seconds)}, {median(sample.calls_per_second for sample in rounds):,.0f}"


def compute_cpu_ratio(samples: Samples, workload: str, numerator: str, denominator: str) -> float | None:
    """Returns the median of the per-round ratios, which excludes drift between rounds."""
    if (numerator, workload) not in samples or (denominator, workload) not in samples:
        return None
    pairs = zip(samples[numerator, workload], samples[denominator, workload], strict=True)
    return median(first.cpu_seconds_per_call / second.cpu_seconds_per_call for first, second in pairs)


def get_memory_megabytes(kind: str, samples: Samples, idle_bytes: dict[str, int]) -> list[float | None]:
    readings = [
        [idle_bytes[kind]] if kind in idle_bytes else [],
        [sample.bytes_under_load for sample in samples.get((kind, "call"), [])],
        [sample.bytes_after_load for sample in samples.get((kind, "select-large"), [])],
    ]
    return [median(values) / 1e6 if values else None for values in readings]


def print_report(options: Namespace, samples: Samples, idle_bytes: dict[str, int]) -> None:
    rows = []
    for kind in options.servers:
        cells = [format_cell(samples.get((kind, name))) for name in options.workloads]
        memory = get_memory_megabytes(kind, samples, idle_bytes)
        rows.append([LABELS[kind], *cells, *(f"{value:.1f} MB" if value else NOT_MEASURED for value in memory)])
    for title, numerator, denominator in RATIO_ROWS:
        ratios = [compute_cpu_ratio(samples, name, numerator, denominator) for name in options.workloads]
        if any(ratios):
            cells = [f"{ratio:.2f}×" if ratio else NOT_MEASURED for ratio in ratios]
            rows.append([title, *cells, *[""] * len(MEMORY_TARGETS)])
    title = (
        f"Behind Apache: the server's CPU time per call, and calls per second (median of {options.rounds} × "
        f"{options.seconds} s). A ratio is the median of the per-round ratios. Memory is anonymous memory; idle is "
        "after one call. Only mcpman checks a token and logs each call."
    )
    print_table(title, ["Server", *(WORKLOADS[name].title for name in options.workloads), *MEMORY_TARGETS], rows)
    if "mcpman" in options.servers:
        header = ["Work, behind Apache", "Measured", "Must reach", "Goal"]
        print_table("mcpman against its targets:", header, build_target_rows(samples, idle_bytes))


def build_target_rows(samples: Samples, idle_bytes: dict[str, int]) -> list[list[str]]:
    rows = []
    for name, min_ratios in CPU_RATIO_TARGETS.items():
        if ratio := compute_cpu_ratio(samples, name, "rmcp-tuned", "mcpman"):
            targets = [format_target(f"{minimum:g}×", ratio >= minimum) for minimum in min_ratios]
            rows.append([WORKLOADS[name].title, f"{ratio:.2f}× less CPU than tuned `rmcp`", *targets])
    if ratio := compute_cpu_ratio(samples, "session", "redis", "mcpman"):
        targets = [format_target(f"{maximum:g}×", ratio <= maximum) for maximum in REDIS_RATIO_TARGETS]
        rows.append(["2 KB call in a session, on Redis", f"{ratio:.2f}× the CPU on files", *targets])
    memory = get_memory_megabytes("mcpman", samples, idle_bytes)
    for (title, max_megabytes), megabytes in zip(MEMORY_TARGETS.items(), memory, strict=True):
        if megabytes:
            targets = [format_target(f"{maximum} MB", megabytes <= maximum) for maximum in max_megabytes]
            rows.append([title, f"{megabytes:.1f} MB", *targets])
    return rows
