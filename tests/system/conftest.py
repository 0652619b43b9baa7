"""Shared fixtures. All have function scope, except `wordpress`, which runs for the whole session."""

import contextlib
import os

import pytest

from support import daemon, web
from support.daemon import Daemon
from support.echo import EchoApi
from support.process import Server, run_command
from support.redis import Redis
from support.wordpress import WordPress

pytest_plugins = ["support.oauth_fixtures"]


def pytest_addoption(parser):
    parser.addoption(
        "--schemas", metavar="DIRECTORY", help="validate responses against the MCP JSON Schemas in DIRECTORY"
    )


def pytest_ignore_collect(collection_path, config):
    # The schemas are third-party files, and are not in the repository.
    return (collection_path.name == "test_schemas.py" and not config.getoption("schemas")) or None


def pytest_configure():
    if os.getppid() != 1 or not os.path.isdir("/run/layers"):
        raise pytest.UsageError("run tests/system.sh: outside its sandbox, these tests would rewrite /etc")


@pytest.fixture
def enter_context():
    """enter_context(MANAGER) enters a context manager, returns its value, and exits it when the test ends."""
    with contextlib.ExitStack() as stack:
        stack.callback(daemon.delete_config_and_state)
        yield stack.enter_context


@pytest.fixture(scope="session")
def wordpress():
    """For tests that do not modify the site."""
    with contextlib.ExitStack() as servers:
        yield WordPress(servers)


@pytest.fixture
def mutable_wordpress(wordpress, enter_context):
    """The same site, with its database and plugins restored after the test."""
    return enter_context(wordpress.restore_on_exit())


@pytest.fixture
def start_web_server(enter_context):
    """start_web_server("event" | "prefork" | "nginx") starts that web server on port 443."""
    return lambda *arguments: enter_context(web.start_server(*arguments))


@pytest.fixture
def start_daemon(enter_context):
    """start_daemon(CONFIG, VARIABLES) starts the daemon on the default FastCGI socket."""

    def start_with_config(config, variables=None):
        daemon.write_config(config, variables)
        return enter_context(Daemon())

    return start_with_config


@pytest.fixture
def stdtbank_token(wordpress, start_daemon):
    """Starts the shipped STDTBank server on the real WordPress, and returns a token for it."""
    start_daemon(daemon.STDTBANK_CONFIG, wordpress.env)
    return daemon.add_token()


@pytest.fixture
def redis(enter_context):
    return enter_context(Redis())


@pytest.fixture
def echo_api(enter_context):
    """The upstream of `ECHO_CONFIG`."""
    return enter_context(EchoApi())


@pytest.fixture
def conformance_server(enter_context):
    """examples/conformance on the default socket. It is anonymous, with every kind of tool, resource and prompt."""
    return enter_context(Server("mcpman-conformance", "--fastcgi", daemon.SOCKET, address=daemon.SOCKET))


@pytest.fixture
def small_disk():
    """Puts the state directory on a file system of 256 KiB."""
    daemon.STATE_DIRECTORY.mkdir()
    run_command("mount", "-t", "tmpfs", "-o", "size=256k,mode=700", "tmpfs", daemon.STATE_DIRECTORY)
    run_command("chown", "mcpman:", daemon.STATE_DIRECTORY)
    yield
    run_command("umount", "--lazy", daemon.STATE_DIRECTORY)
    run_command("rm", "-rf", daemon.STATE_DIRECTORY)
