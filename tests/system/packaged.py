"""The .deb under a real systemd. tests/package.sh runs these, after it builds the packages and the image."""

import contextlib
import re
import textwrap
import threading

import pytest

from support import REPOSITORY, sdk_clients
from support.browser import LOGIN_PASSWORD
from support.client import Client
from support.concurrency import run_in_background
from support.container import INSTALL_COMMAND, Container
from support.echo import ECHO_CONFIG, assert_echo
from support.mock_api import MockApi
from support.oauth import OAuthClient
from support.process import run_command, wait_until
from support.web import SITE_URL

CONFIG_FILE = "/etc/mcpman/mcpman.toml"
SOCKET = "/run/php/mcpman.sock"
POOL_CONFIG = f"[mcpman]\nuser = www-data\nlisten = {SOCKET}\npm = static\npm.max_children = 1"


@pytest.fixture
def container(wordpress, enter_context):
    return enter_context(Container())


@pytest.fixture
def client(container, echo_api, enter_context):
    """A session with the installed daemon, through the container's Apache."""
    container.run_shell(f"""{INSTALL_COMMAND}
        echo '{ECHO_CONFIG}' >>{CONFIG_FILE}
        echo 'Include /etc/mcpman/apache.conf' >/etc/apache2/conf-enabled/mcpman.conf
        systemctl reload mcpman
        systemctl restart apache2""")
    client = enter_context(
        Client(container.run_shell("mcpman token add tester 2>/dev/null").strip(), f"{SITE_URL}/mcp")
    )
    client.open_session()
    return client


@contextlib.contextmanager
def generate_load(client):
    """Calls `echo` from eight threads in the session of `client`. A failed call fails the test."""
    stop_event = threading.Event()

    def call_until_stopped(_):
        call_count = 0
        with client.clone() as caller:
            while not stop_event.is_set() and call_count < 20_000:
                assert_echo(caller, call_count)
                call_count += 1
        return call_count

    with run_in_background(8, call_until_stopped) as call_counts:
        try:
            yield
        finally:
            stop_event.set()
    assert 0 < min(call_counts) <= max(call_counts) < 20_000
    print("measured:", sum(call_counts), "calls, none lost")


def test_readme_commands_let_an_official_client_sign_in_and_call_a_sandboxed_daemon(
    container, mutable_wordpress, open_browser
):
    commands = re.search(r"^sudo apt install.*?(?=```)", (REPOSITORY / "README.md").read_text(), re.M | re.S)[0]
    assert len(commands.splitlines()) == 2
    output = container.run_shell("".join(f"echo y | {line}\n" for line in commands.splitlines()))
    print(output)
    assert "BROKEN" not in output and "skipped" not in output

    url = re.search(r"this URL:\s+(\S+)", output)[1]
    mutable_wordpress.add_user("ann", "editor", LOGIN_PASSWORD)
    sign_in = open_browser("ann").authorize_in_wordpress
    report = sdk_clients.sign_in_and_call(
        "typescript-2", "auto", url, "get_post", {"id": 1301}, sign_in, {"OAUTH_NAME": "Official app"}
    )
    assert "DRAFT-MARKER" in report["result"]["content"][0]["text"]
    wait_until(lambda: re.search(r"caller=wordpress:ann/\S+ tool=get_post", container.read_journal()))

    proc_directory = f"/proc/{container.get_service_property('MainPID')}"
    assert container.run_shell(f"stat -c %U:%G {proc_directory}") == "mcpman:mcpman\n"
    container.run_shell(f"grep -Pz '(?s)CapEff:\\t0+\\n.*NoNewPrivs:\\t1\\nSeccomp:\\t2' {proc_directory}/status")
    container.run_shell(f"grep -E '^[^ ]+ / [^ ]+ ro,' {proc_directory}/mounts")
    assert container.run_shell("stat -c '%U:%G %a' /etc/mcpman/mcpman.env") == "root:mcpman 640\n"
    assert "--no-socket" in container.run_shell("man mcpman-doctor")
    assert "doctor" in container.run_shell(". /usr/share/bash-completion/completions/mcpman; declare -f _mcpman")


def test_twenty_restarts_under_load_lose_no_call(container, client):
    pids = set()
    with generate_load(client):
        for _ in range(20):
            container.run_shell("systemctl restart mcpman; sleep 0.3")
            pids.add(container.get_service_property("MainPID"))
    assert len(pids) == 20


def test_reload_fails_on_an_invalid_config_and_the_previous_config_stays_active(container, client):
    pid = container.get_service_property("MainPID")
    container.run_shell(f"echo 'colour = 1' >>{CONFIG_FILE}; systemctl reload mcpman", status=1)
    assert "colour" in container.read_journal()
    assert_echo(client, "still served")
    assert container.get_service_property("MainPID") == pid


def test_requests_get_503_when_the_daemon_cannot_start(container, client):
    container.run_shell(f"echo 'colour = 1' >>{CONFIG_FILE}; systemctl restart mcpman", status=1)
    assert client.post_request("ping").status == 503
    container.run_shell(f"sed -i /colour/d {CONFIG_FILE}; systemctl reset-failed; systemctl restart mcpman")
    client.connection.close()
    assert_echo(client, "served again")


def test_watchdog_restarts_the_daemon_only_when_it_hangs(container, client):
    assert container.get_service_property("WatchdogUSec") == "30s"
    container.run_shell("""mkdir /etc/systemd/system/mcpman.service.d
        printf '[Service]\\nWatchdogSec=2\\nTimeoutAbortSec=1' >/etc/systemd/system/mcpman.service.d/quick.conf
        systemctl daemon-reload; systemctl restart mcpman; sleep 5""")
    assert container.get_service_property("NRestarts") == "0"
    container.run_shell(f"kill -STOP {container.get_service_property('MainPID')}")
    wait_until(
        lambda: (
            container.get_service_property("NRestarts") == "1"
            and container.get_service_property("ActiveState") == "active"
        )
    )
    assert "Watchdog timeout" in container.read_journal()
    client.connection.close()
    assert_echo(client, "served again")


def test_upgrade_and_remove_preserve_config_and_state_and_purge_deletes_them(container, client):
    container.run_shell("echo KEPT=1 >>/etc/mcpman/mcpman.env")
    pid = container.get_service_property("MainPID")
    with generate_load(client):
        container.run_shell("apt-get install -y ./package/upgrade.deb")
    assert container.get_service_property("MainPID") not in (pid, "0")

    container.run_shell(f"apt-get remove -y mcpman; test ! -e /usr/bin/mcpman -a ! -e {SOCKET}; apache2ctl configtest")
    assert container.get_service_property("MainPID") == "0"
    container.run_shell(f"{INSTALL_COMMAND}; grep KEPT=1 /etc/mcpman/mcpman.env; systemctl is-enabled mcpman.socket")
    client.connection.close()
    assert_echo(client, "the same token and session")

    assert "remove the Include" in container.run_shell("apt-get purge -y mcpman")
    assert (
        container.run_shell("find /etc/mcpman /etc/systemd /var/lib /run/php -name 'mcpman*' 2>/dev/null || true") == ""
    )


def test_upgrade_from_the_previous_release_keeps_config_tokens_sessions_and_grants(
    container, mutable_wordpress, open_browser, enter_context
):
    url = f"{SITE_URL}/mcp"
    container.run_shell(f"""apt-get install -y ./package/previous.deb
        mcpman init wordpress {SITE_URL} --sign-in --output /etc/mcpman/new.toml
        mv /etc/mcpman/new.toml {CONFIG_FILE}
        sed -i '/<VirtualHost/a Include /etc/mcpman/apache.conf' /etc/apache2/sites-available/*-le-ssl.conf
        systemctl restart mcpman apache2
        ! mcpman help setup""")
    token = container.run_shell("mcpman token add tester 2>/dev/null").strip()
    client = enter_context(Client(token, url))
    client.open_session()
    redirect_server = enter_context(MockApi(lambda _: (200, None)))
    oauth_client = OAuthClient(url, f"http://127.0.0.1:{redirect_server.server_port}/back")
    mutable_wordpress.add_user("ann", "editor", LOGIN_PASSWORD)
    user = open_browser("ann")
    user.authorize_in_wordpress(oauth_client.consent_url)
    grant = oauth_client.redeem_code(user.get_redirect_params()["code"])
    config, pid = container.run_shell(f"cat {CONFIG_FILE}"), container.get_service_property("MainPID")

    container.run_shell("apt-get install -y ./package/upgrade.deb")
    assert container.get_service_property("MainPID") not in (pid, "0")
    assert "nothing to change" in container.run_shell(f"mcpman setup {SITE_URL}")
    assert container.run_shell(f"cat {CONFIG_FILE}") == config
    client.connection.close()
    assert not client.call_tool("get_post", id=1001)["isError"]
    assert "DRAFT-MARKER" in grant.call_tool("get_post", id=1301)["content"][0]["text"]
    assert (grant.refresh_tokens(), grant.get_status()) == (200, 200)


def test_package_has_no_lintian_error():
    (package,) = (REPOSITORY / "target/debian").glob("mcpman_*.deb")
    print(run_command("lintian", "--allow-root", "--fail-on", "error", package, timeout=170))


def test_documented_tcp_listener_binds_before_its_address_exists(container):
    guide = (REPOSITORY / "docs/several-machines.md").read_text()
    drop_in = textwrap.dedent(guide.split("```ini")[1].split("```")[0])
    container.run_shell(f"""{INSTALL_COMMAND}
        mkdir /etc/systemd/system/mcpman.socket.d
        echo '{drop_in}' >/etc/systemd/system/mcpman.socket.d/override.conf
        systemctl daemon-reload; systemctl stop mcpman.socket mcpman; systemctl start mcpman.socket mcpman""")
    # The container shares the sandbox's network, which has only a loopback interface.
    run_command("ip", "address", "add", "10.0.0.11/32", "dev", "lo")
    try:
        assert "responds to www-data on 10.0.0.11:9001" in container.run_shell("mcpman doctor")
    finally:
        run_command("ip", "address", "del", "10.0.0.11/32", "dev", "lo")


def test_package_never_replaces_the_socket_of_a_php_pool(container):
    pool_directory = container.run_shell("echo /etc/php/*/fpm/pool.d").strip()
    fpm = f"php{pool_directory.split('/')[3]}-fpm"
    inode = container.run_shell(
        f"echo '{POOL_CONFIG}' >{pool_directory}/mcpman.conf; systemctl restart {fpm}; stat -c %i {SOCKET}"
    )
    assert "installed but not started: a PHP pool" in container.run_shell(INSTALL_COMMAND)
    assert (
        container.run_shell("systemctl is-enabled mcpman.socket mcpman.service", status=1).split() == ["disabled"] * 2
    )

    # A pool that is running, although its configuration file was removed.
    container.run_shell(f"mv {pool_directory}/mcpman.conf /srv; systemctl start mcpman", status=1)
    assert "belongs to a PHP pool" in container.run_shell("journalctl --sync; journalctl")
    assert container.run_shell(f"stat -c %i {SOCKET}") == inode
    # A pool that is configured but not started, as at boot.
    container.run_shell(
        f"mv /srv/mcpman.conf {pool_directory}; systemctl stop {fpm}; systemctl start mcpman.socket", status=1
    )

    guide = (REPOSITORY / "docs/php-pool.md").read_text()
    switch_commands = guide.split("### Switch")[1].split("```")[1].removeprefix("sh")
    container.run_shell(f"mkdir -p /srv/stdt-mcp/var/sessions\n{switch_commands}")
    assert "mcpman responds to www-data" in container.run_shell("mcpman doctor")
    container.run_shell("systemctl restart mcpman.socket; mcpman doctor")
