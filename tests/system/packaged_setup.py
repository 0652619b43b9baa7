"""`mcpman setup` under a real systemd, with Apache as certbot leaves it. tests/package.sh runs these."""

import json
import re
import uuid

import pytest
from test_php_pool import PHP_SESSION

from support.client import Client
from support.concurrency import run_in_background
from support.container import INSTALL_COMMAND, Container
from support.daemon import CONFIG_FILE, SOCKET
from support.echo import ECHO_CONFIG, assert_echo
from support.mock_api import MockApi
from support.oauth import OAuthClient
from support.process import run_command, wait_until
from support.web import SITE_URL
from support.wordpress import UPLOAD_DIRECTORY

SETUP_COMMAND = f"mcpman setup {SITE_URL}"
ENDPOINT_URL = f"{SITE_URL}/mcp"
VIRTUAL_HOST_FILE = "/etc/apache2/sites-available/www.example.com-le-ssl.conf"
SESSION_ID = str(uuid.uuid4())


@pytest.fixture
def container(wordpress, enter_context):
    return enter_context(Container())


@pytest.fixture
def installed(container):
    container.run_shell(INSTALL_COMMAND)
    return container


@pytest.fixture
def pool_file(container, wordpress):
    """A PHP pool serves /mcp and has one session. The package is installed afterwards."""
    path = container.run_shell("echo /etc/php/*/fpm/pool.d").strip() + "/mcpman.conf"
    variables = "".join(f'env[{name}] = "{value}"\n' for name, value in wordpress.env.items())
    route = f'ProxyPass /mcp "unix:{SOCKET}|fcgi://localhost:2/srv/stdt-mcp/public/index.php"'
    container.run_shell(f"""mkdir -p /srv/stdt-mcp/public /srv/stdt-mcp/var/sessions
        echo '<?php echo "the pool";' >/srv/stdt-mcp/public/index.php
        echo '{json.dumps(PHP_SESSION)}' >/srv/stdt-mcp/var/sessions/{SESSION_ID}
        ln -s /etc/shadow /srv/stdt-mcp/var/sessions/{uuid.uuid4()}
        truncate --size 10M /srv/stdt-mcp/var/sessions/{uuid.uuid4()}
        echo '[mcpman]\nuser = www-data\nlisten = {SOCKET}\nlisten.owner = www-data\npm = static
pm.max_children = 1\n{variables}' >{path}
        sed -i '/DocumentRoot/a {route}' {VIRTUAL_HOST_FILE}
        systemctl restart php{path.split("/")[3]}-fpm apache2
        {INSTALL_COMMAND}""")
    assert fetch_page(ENDPOINT_URL) == "the pool"
    return path


def fetch_page(url):
    return run_command("curl", "-sS", url)


def describe_system(container):
    """Returns the content, owner and mode of every file that setup may change, and the states of the units."""
    return container.run_shell("""paths='/etc/apache2 /etc/mcpman /etc/php /etc/systemd/system /var/backups'
        find $paths /var/lib/apache2/module -printf '%p %u:%g %m %l\\n' | sort
        find $paths /var/lib/mcpman -type f ! -path '*/keys/*' -exec md5sum {} + | sort
        systemctl show --property=ActiveState,UnitFileState apache2 mcpman mcpman.socket 'php*-fpm.service'""")


@pytest.fixture
def api_config(installed, enter_context):
    """The configuration has a REST API as its only source, and Apache has no proxy module."""
    enter_context(MockApi(lambda _: (200, {"text": "hello"}), ("127.0.0.1", 8080)))
    installed.run_shell(f"""echo '{ECHO_CONFIG}' >>{CONFIG_FILE}
        a2dismod --purge proxy_fcgi; a2dismod --purge proxy; systemctl restart apache2""")


def inject_command_fault(container, command_line, action="exit 1"):
    """Makes the next run of `command_line` take effect, and then do `action`."""
    program, arguments = command_line.split(" ", 1)
    container.run_shell(f"""cat >/usr/local/sbin/{program} <<'END'
#!/bin/sh
[ "$*" = "{arguments}" ] || exec env PATH=/usr/sbin:/usr/bin {program} "$@"
rm "$0"
PATH=/usr/sbin:/usr/bin {program} "$@"
{action}
END
        chmod +x /usr/local/sbin/{program}""")


def assert_each_step_rolls_back(container):
    before, page = describe_system(container), fetch_page(ENDPOINT_URL)
    steps = re.findall(r"^ +\d+\. (.*)", container.run_shell(f"{SETUP_COMMAND} --dry-run"), re.M)
    for number, step in enumerate(steps, 1):
        fault = ""
        if step.startswith("Run `mcpman doctor"):
            fault = "chmod 0 /var/lib/mcpman/tokens"
            container.run_shell("install -d -o mcpman /var/lib/mcpman/tokens")
        elif step.startswith("Run"):
            inject_command_fault(container, step.split("`")[1])
        elif step.startswith("Copy"):
            fault = "install -d -m 500 -o mcpman /var/lib/mcpman/sessions"
        else:
            # A mount point cannot be renamed or replaced.
            fault = f"unshare --mount sh -c 'mount --bind {step.split()[1]} {step.split()[1]}; $0 $@'"
        separator = " " if fault.startswith("unshare") else "\n"
        output = container.run_shell(f"{fault}{separator}{SETUP_COMMAND} --yes", status=1)
        container.run_shell("chmod -R u+rwX /var/lib/mcpman; systemctl reset-failed")
        assert re.findall(r"^\[(\d+)/", output, re.M)[-1] == str(number), output
        assert "every change was rolled back" in output, output
        assert describe_system(container) == before, step
        wait_until(lambda: fetch_page(ENDPOINT_URL) == page)
    print("measured: rolled back at each of", steps)
    assert len(steps) >= 7


def test_dry_run_and_a_refused_plan_change_nothing(installed):
    before = describe_system(installed)
    plan = installed.run_shell(f"{SETUP_COMMAND} --dry-run")
    assert f"Edit {VIRTUAL_HOST_FILE}\n       + Include /etc/mcpman/apache.conf\n" in plan
    assert "cancelled" in installed.run_shell(f"echo n | {SETUP_COMMAND}", status=1)
    assert "Pass --yes" in installed.run_shell(SETUP_COMMAND, status=1)
    assert "with sudo" in installed.run_shell(f"runuser -u www-data -- {SETUP_COMMAND} --yes", status=1)
    assert describe_system(installed) == before


def test_second_run_changes_nothing_and_edits_are_never_discarded(installed):
    original = installed.run_shell(f"cat {VIRTUAL_HOST_FILE}")
    installed.run_shell(f"{SETUP_COMMAND} --yes")
    assert installed.run_shell(f"cat /var/backups/mcpman-*{VIRTUAL_HOST_FILE}") == original
    installed.run_shell(f"echo '# An edit' >>{CONFIG_FILE}")
    before, pid = describe_system(installed), installed.get_service_property("MainPID")
    assert "nothing to change" in installed.run_shell(f"{SETUP_COMMAND}/mcp")
    assert 'expose = ["read", "drafts", "publish"]' in installed.run_shell(f"{SETUP_COMMAND} --publish --yes", status=1)
    assert "signs every assistant out" in installed.run_shell(
        "echo 127.0.0.1 example.com >>/etc/hosts; mcpman setup https://example.com --yes", status=1
    )
    assert (describe_system(installed), installed.get_service_property("MainPID")) == (before, pid)


def test_an_edit_made_while_the_plan_is_prepared_is_kept(installed, mutable_wordpress):
    marker = UPLOAD_DIRECTORY / "request-started"
    mutable_wordpress.add_plugin(f"if (!file_exists('{marker}')) {{ touch('{marker}'); sleep(4); }}")
    with run_in_background(1, lambda _: installed.run_shell(f"{SETUP_COMMAND} --yes", status=1)) as outputs:
        wait_until(marker.exists)
        installed.run_shell(f"echo '# An edit' >>{CONFIG_FILE}")
    assert "was modified after the plan was made" in outputs[0]
    assert installed.run_shell(f"tail -1 {CONFIG_FILE}") == "# An edit\n"


def test_publish_upgrades_an_unedited_configuration(installed):
    installed.run_shell(f"{SETUP_COMMAND} --yes")
    assert "[writes]" not in installed.run_shell("mcpman tools")
    installed.run_shell(f"{SETUP_COMMAND} --publish --yes")
    assert "mcp:write" in fetch_page(f"{SITE_URL}/.well-known/oauth-protected-resource/mcp")
    for flag in "--publish", "":
        assert "nothing to change" in installed.run_shell(f"{SETUP_COMMAND} {flag}")


def test_existing_wordpress_configuration_gains_sign_in_and_keeps_every_line(installed):
    before = installed.run_shell(f"""mcpman init wordpress {SITE_URL} --output /etc/mcpman/new.toml 2>/dev/null
        mv /etc/mcpman/new.toml {CONFIG_FILE}; cat {CONFIG_FILE}""").splitlines()
    assert "ok      sign-in" in installed.run_shell(f"{SETUP_COMMAND} --yes")
    after = installed.run_shell(f"cat {CONFIG_FILE}").splitlines()
    added_lines = [f'url = "{ENDPOINT_URL}"', "[access]", 'sign_in = "site"']
    assert [line for line in after if line and line not in added_lines] == [line for line in before if line]


def test_other_sources_get_the_modules_and_sign_in_with_a_token(installed, api_config):
    assert "Sign in with a token" in installed.run_shell(f"{SETUP_COMMAND} --yes")
    token = installed.run_shell("mcpman token add tester 2>/dev/null").strip()
    with OAuthClient(ENDPOINT_URL).sign_in_with_token(token).create_client() as client:
        assert_echo(client, "hello")


def test_dropped_authorization_header_is_passed_to_wordpress(installed, wordpress):
    command = ("curl", "-su", f"{wordpress.username}:{wordpress.password}", f"{SITE_URL}/?rest_route=/wp/v2/users/me")
    installed.run_shell(f"sed -i /AllowOverride/d {VIRTUAL_HOST_FILE}; systemctl restart apache2")
    assert "rest_not_logged_in" in run_command(*command)
    installed.run_shell(f"{SETUP_COMMAND} --yes")
    assert json.loads(run_command(*command))["slug"] == wordpress.username


def test_unsupported_layouts_change_nothing_and_print_the_lines_to_add(installed):
    installed.run_shell(f"""a2enmod macro
        sed -i -e '1i <Macro Site $unused>' -e '$a </Macro>\\nUse Site 1' {VIRTUAL_HOST_FILE}
        systemctl restart apache2""")
    before = describe_system(installed)
    for url in SITE_URL, "https://mcp.example.com":
        assert "    Include /etc/mcpman/apache.conf\n" in installed.run_shell(f"mcpman setup {url} --yes", status=1)
    assert describe_system(installed) == before

    installed.run_shell(f"""sed -i '/<VirtualHost/a Include /etc/mcpman/apache.conf' {VIRTUAL_HOST_FILE}
        systemctl restart apache2""")
    assert "mcpman is ready" in installed.run_shell(f"{SETUP_COMMAND} --yes")

    installed.run_shell("systemctl stop apache2; systemd-run --unit=nginx sleep 60")
    output = installed.run_shell(f"{SETUP_COMMAND} --yes", status=1)
    assert "upstream mcpman {" in output and "fastcgi_buffering off;" in output


def test_failure_at_each_step_restores_the_modules_and_the_running_daemon(installed, api_config):
    assert_each_step_rolls_back(installed)
    assert "OAuth: claude.ai and ChatGPT cannot connect" in installed.run_shell("mcpman doctor")


def test_failure_at_each_step_of_a_cut_over_restores_the_pool(container, pool_file):
    assert_each_step_rolls_back(container)


def test_signal_and_disabled_application_passwords_roll_back(installed, mutable_wordpress):
    before = describe_system(installed)
    inject_command_fault(installed, "systemctl reload apache2", "kill -INT $PPID")
    assert "interrupted by a signal" in installed.run_shell(f"{SETUP_COMMAND} --yes", status=1)
    assert describe_system(installed) == before
    mutable_wordpress.add_plugin("add_filter('wp_is_application_passwords_available', '__return_false');")
    assert "Application Passwords are off" in installed.run_shell(f"{SETUP_COMMAND} --yes", status=1)
    assert describe_system(installed) == before


@pytest.mark.parametrize("is_only_pool", [False, True])
def test_cut_over_keeps_the_tool_and_the_live_session(is_only_pool, container, pool_file, wordpress, enter_context):
    if is_only_pool:
        container.run_shell("rm /etc/php/*/fpm/pool.d/www.conf")
    output = container.run_shell(f"{SETUP_COMMAND} --yes")
    print(output)
    assert wordpress.password not in output
    assert container.run_shell("ls /var/lib/mcpman/sessions").split() == [SESSION_ID]
    token = container.run_shell("mcpman token add tester 2>/dev/null").strip()
    client = enter_context(Client(token, ENDPOINT_URL, revision="2025-03-26", session=SESSION_ID))
    assert client.call_tool("get_entity_details", id=453)["structuredContent"]["name"] == "FFmpeg"
    unit = f"php{pool_file.split('/')[3]}-fpm"
    states = container.run_shell(f"systemctl is-enabled mcpman.socket mcpman {unit} || true").split()
    assert states == ["enabled", "enabled", "disabled" if is_only_pool else "enabled"]
    assert "nothing to change" in container.run_shell(SETUP_COMMAND)


def test_cut_over_exposes_no_php_source_and_covers_a_copy_of_the_pool(container, pool_file):
    handler = f'SetHandler "proxy:unix:{SOCKET}|fcgi://localhost:2"'
    section = f"Alias /old /srv/stdt-mcp/public\\n<Location /old>\\nRequire all granted\\n{handler}\\n</Location>"
    container.run_shell(f"""sed -i '/DocumentRoot/a {section}' {VIRTUAL_HOST_FILE}
        mkdir -p /etc/php/7.4/fpm/pool.d; cp {pool_file} /etc/php/7.4/fpm/pool.d
        sed -i 's|^listen = .*|listen = /run/php/$pool.sock|' {pool_file}
        systemctl restart apache2""")
    assert fetch_page(f"{SITE_URL}/old/index.php") == "the pool"
    assert "keeps its other routes" in container.run_shell(f"{SETUP_COMMAND} --yes")
    assert "the pool" not in fetch_page(f"{SITE_URL}/old/index.php")
    assert len(container.run_shell("ls /etc/php/*/fpm/pool.d/mcpman.conf.off").split()) == 2
