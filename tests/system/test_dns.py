"""A source's address changes, or cannot be resolved, while the source is in use."""

import time
from pathlib import Path

import pytest

from support import daemon
from support.client import Client
from support.daemon import SOCKET
from support.fastcgi import FastCgiConnection
from support.mock_api import MockApi
from support.process import wait_until

HOSTS_FILE = Path("/etc/hosts")
CONFIG = """
[limits]
rate = "off"
upstream_connection_age = "500ms"

[sources.api]
kind = "http"
url = "http://api.example.com:8080"
allow_http = true

[tools.get_address]
description = "Returns the address that was connected to."
source = "api"
path = "address"
"""


@pytest.fixture
def set_address():
    """set_address(ADDRESS) defines api.example.com. With None, the name does not resolve."""
    original_hosts = HOSTS_FILE.read_text()
    yield lambda address: HOSTS_FILE.write_text(original_hosts + (f"{address} api.example.com\n" if address else ""))
    HOSTS_FILE.write_text(original_hosts)


def test_a_busy_source_follows_dns_and_keeps_its_last_address(set_address, start_daemon, enter_context):
    for address in "127.0.0.2", "127.0.0.3":
        enter_context(MockApi(lambda _, address=address: (200, {"address": address}), (address, 8080), keep_alive=True))
    set_address("127.0.0.2")
    start_daemon(CONFIG)
    client = enter_context(Client(daemon.add_token(), connection=FastCgiConnection(SOCKET)))

    def get_address():
        return client.call_tool("get_address")["structuredContent"]["address"]

    assert get_address() == "127.0.0.2"
    set_address("127.0.0.3")
    wait_until(lambda: get_address() == "127.0.0.3", timeout=5)
    set_address(None)
    for _ in range(30):
        assert get_address() == "127.0.0.3"
        time.sleep(0.05)
