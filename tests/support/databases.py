"""Real database servers in a temporary directory. Each has the database `shop`, a TCP port and a Unix socket."""

import abc
import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from .process import Argument, Server, find_free_port, run_command, wait_until

# With characters that a URL must escape.
PASSWORD = "db-pw-7c1e@/#"


class DatabaseServer(contextlib.ExitStack, abc.ABC):
    """`certificate_directory` enables TLS. It contains fullchain.pem and privkey.pem."""

    kind: str
    system_user: str
    stop_signal: signal.Signals

    def __init__(self, certificate_directory: str | None = None) -> None:
        super().__init__()
        self.port, self.uses_tls = find_free_port(), bool(certificate_directory)
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mcpman-db-")))
            if certificate_directory:
                shutil.copytree(certificate_directory, self.directory, dirs_exist_ok=True)
            self.directory.chmod(0o755)
            run_command("chown", "-R", self.system_user, self.directory)
            run_command(*self.wrap_command(self.build_init_command()), cwd="/", timeout=120)
            self.start_server()
            self.run_sql("CREATE DATABASE shop", database=None)
            on_failure.pop_all()

    @abc.abstractmethod
    def build_init_command(self) -> list[Argument]: ...

    @abc.abstractmethod
    def build_server_command(self) -> list[Argument]: ...

    @abc.abstractmethod
    def run_sql(self, statements: str, database: str | None = "shop") -> str:
        """Runs `statements` as the administrator, and returns the rows as lines of tab-separated values."""

    @abc.abstractmethod
    def create_reader(self, name: str) -> None:
        """Creates an account with `PASSWORD` that can read the existing tables of `shop`."""

    @abc.abstractmethod
    def get_socket_parameter(self) -> str: ...

    def wrap_command(self, command: list[Argument]) -> list[Argument]:
        return ["setpriv", "--reuid", self.system_user, "--regid", self.system_user, "--init-groups", *command]

    def start_server(self) -> None:
        command = self.wrap_command(self.build_server_command())
        self.server = self.enter_context(Server(*command, address=self.port, cwd="/", log_path=self.directory / "log"))
        self.callback(self.stop_server)
        wait_until(self.is_ready)

    def is_ready(self) -> bool:
        with contextlib.suppress(AssertionError):
            return self.run_sql("SELECT 1", database=None) == "1"
        return False

    def stop_server(self) -> None:
        self.server.process.send_signal(self.stop_signal)
        self.server.process.wait(60)

    @contextlib.contextmanager
    def stop_temporarily(self) -> Iterator[None]:
        self.stop_server()
        try:
            yield
        finally:
            self.start_server()

    def build_url(self, user: str = "reader", host: str = "127.0.0.1", password: str = PASSWORD) -> str:
        return f"{self.kind}://{user}:{quote(password, safe='')}@{host}:{self.port}/shop"


class Postgres(DatabaseServer):
    # SIGTERM would wait for the clients to disconnect.
    kind, system_user, stop_signal = "postgres", "postgres", signal.SIGINT

    def find_program(self, name: str) -> Path:
        return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))

    def build_init_command(self) -> list[Argument]:
        flags = "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8", "--auth-local=trust", "--auth-host=scram-sha-256"
        return [self.find_program("initdb"), *flags, self.directory / "data"]

    def build_server_command(self) -> list[Argument]:
        settings = ["fsync=off", "listen_addresses=127.0.0.1", "shared_buffers=32MB", "timezone=Asia/Seoul"]
        if self.uses_tls:
            settings += ["ssl=on", "ssl_cert_file=../fullchain.pem", "ssl_key_file=../privkey.pem"]
        flags = [f"--{setting}" for setting in [*settings, f"port={self.port}"]]
        return [self.find_program("postgres"), "-D", self.directory / "data", "-k", self.directory, *flags]

    def run_sql(self, statements: str, database: str | None = "shop") -> str:
        address = f"host={self.directory} port={self.port} user=postgres dbname={database or 'postgres'}"
        flags = "-XAtq", "--field-separator=\t", "--set=ON_ERROR_STOP=1"
        return run_command(self.find_program("psql"), *flags, address, input=statements).strip()

    def create_reader(self, name: str) -> None:
        self.run_sql(
            f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}"
        )

    def get_socket_parameter(self) -> str:
        return f"host={self.directory}"


class MariaDb(DatabaseServer):
    kind, system_user, stop_signal = "mysql", "mysql", signal.SIGTERM
    server_program: Argument = "/usr/sbin/mariadbd"
    client_program: Argument = "mariadb"
    engine_flags: tuple[str, ...] = ("--innodb-log-file-size=8M",)

    def build_storage_flags(self) -> list[str]:
        return ["--no-defaults", f"--datadir={self.directory}/data", f"--tmpdir={self.directory}", *self.engine_flags]

    def build_init_command(self) -> list[Argument]:
        flags = "--skip-test-db", "--auth-root-authentication-method=normal"
        return ["mariadb-install-db", *self.build_storage_flags(), *flags]

    def build_server_command(self) -> list[Argument]:
        settings = [f"port={self.port}", "bind-address=127.0.0.1", f"socket={self.directory}/socket"]
        settings += ["character-set-server=utf8mb4", "default-time-zone=+09:00", "innodb-flush-log-at-trx-commit=0"]
        settings += [f"secure-file-priv={self.directory}"]
        if self.uses_tls:
            settings += [f"ssl-cert={self.directory}/fullchain.pem", f"ssl-key={self.directory}/privkey.pem"]
        return [self.server_program, *self.build_storage_flags(), *(f"--{setting}" for setting in settings)]

    def run_sql(self, statements: str, database: str | None = "shop") -> str:
        flags = ["--no-defaults", f"--socket={self.directory}/socket", "--user=root", "--skip-column-names"]
        flags += ["--default-character-set=utf8mb4", *filter(None, [database])]
        return run_command(self.client_program, *flags, input=statements).strip()

    def create_reader(self, name: str) -> None:
        account = f"{name}@localhost"
        self.run_sql(f"CREATE USER {account} IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON shop.* TO {account}")

    def get_socket_parameter(self) -> str:
        return f"socket={self.directory}/socket"


class Mysql(MariaDb):
    """Debian has no MySQL, so MCPMAN_TEST_MYSQL names the directory of `mysqld` and `mysql`."""

    program_directory = os.environ.get("MCPMAN_TEST_MYSQL")
    server_program, client_program = f"{program_directory}/mysqld", f"{program_directory}/mysql"
    engine_flags = ("--innodb-redo-log-capacity=8M", "--loose-mysqlx=off", "--skip-log-bin")

    def build_init_command(self) -> list[Argument]:
        return [self.server_program, *self.build_storage_flags(), "--initialize-insecure"]


SERVER_CLASSES: dict[str, type[DatabaseServer]] = {"mariadb": MariaDb, "postgres": Postgres}
if Mysql.program_directory:
    SERVER_CLASSES["mysql"] = Mysql
