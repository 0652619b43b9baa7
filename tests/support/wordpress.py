"""Debian's WordPress on MariaDB and PHP-FPM. It makes no outgoing request, runs no cron and sends no mail.

It contains posts 1001 to 1300 (every third one Korean), draft 1301, private 1302, password-protected 1303, and the
API /wp-json/eqstdt/v1/entities, which requires authentication. The same site is served at `url` and at `blog_url`.
"""

import contextlib
import functools
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from . import SYSTEM_TESTS, web
from .process import Address, Server, run_command

FIXTURE_DIRECTORY = SYSTEM_TESTS / "wordpress"
RUNTIME_DIRECTORY = Path("/run/wordpress")
DOCUMENT_ROOT = RUNTIME_DIRECTORY / "www"
ACCESS_LOG = RUNTIME_DIRECTORY / "access.log"
PLUGIN_DIRECTORY = DOCUMENT_ROOT / "wp-content/mu-plugins"
UPLOAD_DIRECTORY = DOCUMENT_ROOT / "wp-content/uploads"
DATABASE_FLAGS = ("--no-defaults", f"--socket={RUNTIME_DIRECTORY}/db.sock", "--user=root")


def start_php_fpm(config: Path, address: Address) -> Server:
    program = max(Path("/usr/sbin").glob("php-fpm*"))
    return Server(program, "--nodaemonize", "--force-stderr", "--fpm-config", config, address=address)


class WordPress:
    url = "https://wp.example.com:8443"
    blog_url = f"{url}/blog"
    # An editor. `password` is its Application Password.
    username = "mcp"

    def __init__(self, servers: contextlib.ExitStack) -> None:
        # Debian's own wp-config.php reads /etc/wordpress.
        excluded_files = shutil.ignore_patterns(".htaccess", "wp-config.php", "languages", "uploads")
        shutil.copytree(
            os.getenv("MCPMAN_TEST_WORDPRESS", "/usr/share/wordpress"), DOCUMENT_ROOT, ignore=excluded_files
        )
        PLUGIN_DIRECTORY.mkdir()
        shutil.copy(FIXTURE_DIRECTORY / "entities.php", PLUGIN_DIRECTORY)
        shutil.copy(FIXTURE_DIRECTORY / "wp-config.php", DOCUMENT_ROOT)
        shutil.copy(FIXTURE_DIRECTORY / "htaccess", DOCUMENT_ROOT / ".htaccess")
        (DOCUMENT_ROOT / "blog").symlink_to(".")

        storage_flags = (
            f"--datadir={RUNTIME_DIRECTORY}/db",
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=0",
        )
        (RUNTIME_DIRECTORY / "db").mkdir()
        database = ("mariadbd", *DATABASE_FLAGS, *storage_flags, "--skip-networking", "--skip-grant-tables")
        servers.enter_context(Server(*database, address=RUNTIME_DIRECTORY / "db.sock"))
        run_command("mariadb", *DATABASE_FLAGS, input="CREATE DATABASE wp CHARACTER SET utf8mb4")
        self.password = run_command("php", FIXTURE_DIRECTORY / "seed.php", cwd=DOCUMENT_ROOT)
        UPLOAD_DIRECTORY.mkdir(exist_ok=True)
        run_command("chown", "-R", "www-data", UPLOAD_DIRECTORY)
        servers.enter_context(start_php_fpm(FIXTURE_DIRECTORY / "fpm.conf", RUNTIME_DIRECTORY / "fpm.sock"))
        self.nginx = servers.enter_context(web.start_nginx(FIXTURE_DIRECTORY / "nginx.conf", 8443))

    @property
    def env(self) -> dict[str, str]:
        """The environment variables of the STDTBank configuration."""
        return {
            "STDT_REST_BASE_URL": self.url,
            "STDT_REST_USERNAME": self.username,
            "STDT_REST_APPLICATION_PASSWORD": self.password,
        }

    def run_sql(self, statements: str) -> str:
        """Returns the rows, as lines of tab-separated values."""
        return run_command(
            "mariadb", *DATABASE_FLAGS, "--skip-column-names", "--default-character-set=utf8mb4", "wp", input=statements
        )

    def run_php(self, code: str, **variables: object) -> Any:
        """Runs `code` inside WordPress, with `variables` as PHP variables, and returns its return value."""
        script = f"""<?php require 'wp-load.php';
            $variables = json_decode(hex2bin('{json.dumps(variables).encode().hex()}'), true);
            echo json_encode((function () use ($variables) {{ extract($variables); {code}; }})());"""
        return json.loads(run_command("php", input=script, cwd=DOCUMENT_ROOT))

    @functools.cached_property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, self.run_php("return get_bloginfo('version')").split(".")))

    def add_post(self, **fields: object) -> int:
        """Inserts a published post as an administrator. `fields` are named without the prefix `post_`."""
        post = {f"post_{name}": value for name, value in {"status": "publish", "title": "Added", **fields}.items()}
        return int(self.run_php("wp_set_current_user(1); return wp_insert_post(wp_slash($post))", post=post))

    def save_post(self, post_id: int, **fields: object) -> None:
        """Updates a post as an administrator. `fields` are named without the prefix `post_`."""
        post = {"ID": post_id, **{f"post_{name}": value for name, value in fields.items()}}
        self.run_php("wp_set_current_user(1); return wp_update_post(wp_slash($post))", post=post)

    def add_comment(self, is_approved: bool, post_id: int = 1001) -> int:
        comment = {"comment_post_ID": post_id, "comment_content": "Which codec?", "comment_approved": int(is_approved)}
        return int(self.run_php("return wp_insert_comment($comment)", comment=comment))

    def get_post(self, post_id: int) -> dict[str, Any]:
        """Returns the row, whose columns are named without the prefix `post_`."""
        row = self.run_php("return get_post($id)", id=post_id)
        return {name.removeprefix("post_"): value for name, value in row.items()}

    def add_user(self, name: str, role: str, password: str) -> int:
        """Returns the user's id. `password` is for the login form."""
        user = {"user_login": name, "role": role, "user_pass": password}
        return int(self.run_php("return wp_insert_user($user)", user=user))

    def add_application_password(self, name: str) -> str:
        code = """$id = get_user_by('login', $name)->ID;
            return WP_Application_Passwords::create_new_application_password($id, ['name' => uniqid()])[0]"""
        return str(self.run_php(code, name=name))

    @contextlib.contextmanager
    def record_requests(self) -> Iterator[list[str]]:
        """On exit, fills the yielded list with the log lines of the REST requests that the site received."""

        def read_log() -> list[str]:
            # nginx has one worker, so it has logged all earlier requests when it responds to this one.
            run_command("curl", "--silent", "--head", f"{self.url}/readme.html")
            return [line for line in ACCESS_LOG.read_text().splitlines() if "readme.html" not in line]

        requests: list[str] = []
        earlier_count = len(read_log())
        yield requests
        requests.extend(read_log()[earlier_count:])

    def set_permalinks(self, structure: str) -> None:
        """An empty `structure` selects plain permalinks."""
        self.run_php("update_option('permalink_structure', $value); delete_option('rewrite_rules')", value=structure)

    def add_plugin(self, code: str) -> None:
        """Runs `code` on every request, for example to register a post type."""
        (PLUGIN_DIRECTORY / f"added-{uuid.uuid4()}.php").write_text(f"<?php\n{code}")

    @functools.cached_property
    def dump(self) -> str:
        return run_command("mariadb-dump", *DATABASE_FLAGS, "wp")

    @contextlib.contextmanager
    def restore_on_exit(self) -> Iterator[Self]:
        dump = self.dump
        yield self
        self.run_sql(dump)
        for plugin in PLUGIN_DIRECTORY.glob("added-*"):
            plugin.unlink()
        for directory in UPLOAD_DIRECTORY.iterdir():
            run_command("find", directory, "-type", "f", "-delete")
