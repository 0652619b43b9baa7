"""Processes, clients and servers shared by the system tests, the soak test and the benchmark.

Only `oauth_fixtures` may import third-party packages: the soak test and the benchmark run on the standard library.
"""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SYSTEM_TESTS = REPOSITORY / "tests/system"
