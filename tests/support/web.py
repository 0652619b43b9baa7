"""Debian's Apache and nginx on port 443, with their default settings and the shipped configuration files."""

import functools
import shutil
from pathlib import Path

from . import REPOSITORY, SYSTEM_TESTS
from .process import Server, run_command

MCP_URL = "https://mcp.example.com/mcp"
# Apache serves WordPress here, with the include in its virtual host.
SITE_URL = "https://www.example.com"
# Apache spawns workers once a second, which would dominate a timed test. MaxRequestWorkers remains 150.
PRESPAWN_FLAGS = {
    "prefork": ("-c", "StartServers 60", "-c", "MinSpareServers 60"),
    "event": ("-c", "StartServers 6", "-c", "MaxSpareThreads 150"),
}
ENABLED_MODULES = Path("/etc/apache2/mods-enabled")


@functools.cache
def prepare_apache() -> None:
    # mod_php is incompatible with the event MPM.
    for module in ENABLED_MODULES.glob("php*"):
        module.unlink()
    run_command("a2enmod", "proxy_fcgi", "ssl", "rewrite")
    shutil.copy(REPOSITORY / "apache/vhost.conf", "/etc/apache2/sites-enabled/1-mcpman.conf")
    shutil.copy(SYSTEM_TESTS / "wordpress/vhost.conf", "/etc/apache2/sites-enabled/2-wordpress.conf")


def start_apache(mpm: str, *flags: str) -> Server:
    prepare_apache()
    for module in ENABLED_MODULES.glob("mpm_*"):
        module.unlink()
    for module in ENABLED_MODULES.with_name("mods-available").glob(f"mpm_{mpm}.*"):
        (ENABLED_MODULES / module.name).symlink_to(module)
    script = """. /etc/apache2/envvars
        mkdir -p "$APACHE_RUN_DIR"
        rm -f "$APACHE_PID_FILE"
        exec apache2 -D FOREGROUND -c 'ErrorLog /dev/stderr' "$@"
    """
    return Server("sh", "-c", script, "apache2", *flags, address=443)


def start_nginx(config: str | Path = "/etc/nginx/nginx.conf", port: int = 443) -> Server:
    return Server("nginx", "-c", config, "-g", "daemon off; error_log stderr;", address=port)


def start_server(kind: str = "event", *apache_flags: str) -> Server:
    """`kind` is "prefork" or "event" for Apache, or "nginx"."""
    if kind != "nginx":
        return start_apache(kind, *apache_flags)
    shutil.copy(REPOSITORY / "examples/nginx.conf", "/etc/nginx/sites-enabled/mcpman.conf")
    return start_nginx()
