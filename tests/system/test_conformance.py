"""The official conformance suite, through Apache and FastCGI."""

import re

import pytest

from support.process import run_command

PLAIN_HTTP_FLAGS = ("-c", "<VirtualHost *:80>", "-c", "Include /etc/mcpman/apache.conf", "-c", "</VirtualHost>")
# For each revision: the number of required scenarios, and the unscored scenarios that must also pass.
EXPECTED_SCENARIOS = {
    "2025-11-25": (30, {"server-session-lifecycle", "json-schema-2020-12"}),
    "2026-07-28": (37, {"json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"}),
}


@pytest.mark.parametrize("revision", EXPECTED_SCENARIOS)
def test_every_required_scenario_passes(revision, start_web_server, conformance_server, tmp_path):
    # The header scenarios do not support TLS, and the DNS rebinding scenario requires a loopback host name.
    start_web_server("event", *PLAIN_HTTP_FLAGS)
    command = ("conformance", "server", "--url", "http://localhost/mcp", "--requirements", revision)
    summary = run_command(*command, cwd=tmp_path, timeout=170).split("=== SUMMARY ===")[1]
    print(summary)
    executed = set(re.findall(r"^[✓✗] (\S+):", summary, re.M))
    passed = set(re.findall(r"^✓ (\S+): [1-9]\d* passed, 0 failed$", summary, re.M))
    required = executed - set(re.findall(r"^  [✓✗] (\S+) \(", summary, re.M))
    required_count, unscored = EXPECTED_SCENARIOS[revision]
    assert len(required) == required_count
    assert (required | unscored) - passed == set()
