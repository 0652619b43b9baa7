"""Starts the servers under test, and the Apache that proxies to them."""

import os
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from textwrap import dedent

from environment import BenchmarkEnvironment, BenchmarkError
from install import PEER_DIRECTORY, build_rmcp, install_debian, install_python, install_typescript

from support import REPOSITORY
from support.client import STATELESS_REVISION, Client
from support.process import Argument, Environment, find_free_port, run_command

LABELS = {
    "mcpman": "mcpman",
    "baseline": "mcpman, baseline",
    "redis": "mcpman on Redis, with a rate limit",
    "rmcp-tuned": "Rust SDK (`rmcp`) 3.17.1, tuned",
    "rmcp": "Rust SDK (`rmcp`) 3.17.1",
    "typescript": "TypeScript SDK 2.6.0",
    "python": "Python SDK 2.4.1",
    "php": "Plain PHP-FPM script (not the PHP SDK)",
}
RMCP_FLAGS = {"rmcp": [], "rmcp-tuned": ["--tuned"]}
RATE_OFF = 'rate = "off"'
SHIPPED_SOCKET = "/run/php/mcpman.sock"
APACHE_MODULES = ["mpm_event", "authz_core", "env", "proxy", "proxy_fcgi", "proxy_http"]


class Variant(StrEnum):
    """How a server's tool transforms the upstream's response."""

    PLAIN = "plain"
    SELECT = "select"
    FIELDS = "fields"


SERVERS_BY_VARIANT = {
    Variant.PLAIN: set(LABELS),
    Variant.SELECT: {"mcpman", "baseline", *RMCP_FLAGS},
    Variant.FIELDS: {"mcpman", *RMCP_FLAGS},
}


@dataclass
class McpServer:
    kind: str
    """A key of `LABELS`."""
    pid: int
    route: str
    """The Apache directives that proxy to it."""
    variant: Variant = Variant.PLAIN
    token: str = "unchecked"
    port: int = field(default_factory=find_free_port)
    """The port of its Apache virtual host."""

    @property
    def name(self) -> str:
        return get_instance_name(self.kind, self.variant)

    def create_client(self, revision: str = STATELESS_REVISION) -> Client:
        return Client(self.token, f"http://127.0.0.1:{self.port}/mcp", revision)


def get_instance_name(kind: str, variant: Variant) -> str:
    return kind if variant is Variant.PLAIN else f"{kind}-{variant}"


def read_embedded_config(name: str) -> str:
    return (REPOSITORY / f"src/config/embedded/{name}.toml").read_text()


def write_config(environment: BenchmarkEnvironment, name: str, config: str, limits: str = RATE_OFF) -> Path:
    """Each `name` gets its own state directory, next to the file."""
    return environment.write_file(f"{name}/mcpman.toml", f"{config}\n[limits]\n{limits}\n")


def start_mcpman(
    environment: BenchmarkEnvironment,
    kind: str,
    binary: Path,
    config: str,
    env: Environment,
    *flags: str,
    variant: Variant = Variant.PLAIN,
    limits: str = RATE_OFF,
) -> McpServer:
    name = get_instance_name(kind, variant)
    config_path, socket = write_config(environment, name, config, limits), environment.directory / f"{name}.sock"
    token = run_command(binary, "token", "add", "bench", "--config", config_path).strip()
    pid = environment.start_server(
        name, socket, binary, "serve", "--config", config_path, "--fastcgi", socket, *flags, env=env
    )
    shipped_route = (REPOSITORY / "apache/mcpman.conf").read_text()
    if SHIPPED_SOCKET not in shipped_route:
        raise BenchmarkError(f"apache/mcpman.conf does not contain {SHIPPED_SOCKET}")
    return McpServer(kind, pid, shipped_route.replace(SHIPPED_SOCKET, str(socket)), variant, token)


def start_redis(environment: BenchmarkEnvironment) -> str:
    """Returns the `[store]` table."""
    install_debian("redis-server")
    port = find_free_port()
    flags = "--bind", "127.0.0.1", "--port", str(port), "--dir", environment.directory, "--appendonly", "yes"
    environment.start_server("redis-server", port, "redis-server", *flags)
    return f'[store]\nurl = "redis://127.0.0.1:{port}"\n'


def start_php(environment: BenchmarkEnvironment, env: Environment) -> McpServer:
    socket = environment.directory / "php.sock"
    script = environment.write_file("php/entities.php", (PEER_DIRECTORY / "php/entities.php").read_text())
    pool = f"""
        [global]
        error_log = {environment.directory}/php.log
        log_level = warning
        [pool]
        user = {os.geteuid()}
        group = {os.getegid()}
        listen = {socket}
        listen.mode = 0666
        pm = ondemand
        pm.max_children = 3
        pm.max_requests = 200
        clear_env = no
        env[SESSION_DIRECTORY] = {script.parent}
    """
    install_debian("php-fpm")
    command = max(Path("/usr/sbin").glob("php-fpm*")), "--nodaemonize", "--allow-to-run-as-root"
    pid = environment.start_server(
        "php", socket, *command, "--fpm-config", environment.write_file("php/pool.conf", dedent(pool)), env=env
    )
    # No enablereuse: each keep-alive connection would occupy one of the three children.
    route = f'ProxyPass /mcp "unix:{socket}|fcgi://localhost"\nProxyFCGISetEnvIf true SCRIPT_FILENAME {script}'
    return McpServer("php", pid, route)


def start_peer(environment: BenchmarkEnvironment, kind: str, env: Environment, variant: Variant) -> McpServer:
    name = get_instance_name(kind, variant)
    socket = environment.directory / f"{name}.sock"
    command: list[Argument]
    match kind:
        case "php":
            return start_php(environment, env)
        case "typescript":
            command = [*install_typescript("entities.ts"), socket]
        case "python":
            command = [install_python(), PEER_DIRECTORY / "python/entities.py", socket]
        case _:
            command = [build_rmcp(), socket, *RMCP_FLAGS[kind], *([] if variant is Variant.PLAIN else ["--select"])]
    pid = environment.start_server(name, socket, *command, env=env)
    socket.chmod(0o666)
    route = f'ProxyPreserveHost On\nProxyPass /mcp "unix:{socket}|http://localhost/mcp"'
    return McpServer(kind, pid, route, variant)


def start_apache(environment: BenchmarkEnvironment, servers: list[McpServer]) -> None:
    lines = [
        *(f"LoadModule {module}_module /usr/lib/apache2/modules/mod_{module}.so" for module in APACHE_MODULES),
        "ServerName 127.0.0.1",
        "PidFile apache.pid",
        "ErrorLog apache.log",
        "DefaultRuntimeDir .",
        "User www-data",
        "Group www-data",
        "MaxKeepAliveRequests 0",
        # Debian's settings for the event MPM.
        "StartServers 2",
        "ThreadsPerChild 25",
        "MinSpareThreads 25",
        "MaxSpareThreads 75",
        "MaxRequestWorkers 150",
    ]
    for server in servers:
        address = f"127.0.0.1:{server.port}"
        lines += [f"Listen {address}", f"<VirtualHost {address}>", server.route, "</VirtualHost>"]
    configuration = environment.write_file("apache.conf", "\n".join(lines) + "\n")
    environment.start_server(
        "apache",
        servers[-1].port,
        "/usr/sbin/apache2",
        "-d",
        environment.directory,
        "-f",
        configuration,
        "-DFOREGROUND",
    )
