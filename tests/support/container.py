"""A freshly booted Debian with systemd, whose Apache serves the WordPress site and has no mcpman include.

It shares the sandbox's network. tests/package.sh builds its image and the packages.
"""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from . import REPOSITORY, SYSTEM_TESTS, wordpress
from .process import Server, run_command, wait_until

TARGET_DIRECTORY = REPOSITORY / "target"
BIND_MOUNTS: dict[str | Path, str | Path] = {
    wordpress.RUNTIME_DIRECTORY: wordpress.RUNTIME_DIRECTORY,
    TARGET_DIRECTORY / "debian": "/srv/target/debian",
    TARGET_DIRECTORY / "package": "/srv/package",
}

INSTALL_COMMAND = "apt-get install -y ./target/debian/mcpman_*.deb"


class Container(contextlib.ExitStack):
    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.boot_systemd(self.mount_overlay())
            on_failure.pop_all()
        return self

    def mount_overlay(self) -> Path:
        layers = Path(self.enter_context(tempfile.TemporaryDirectory()))
        upper, work, root = (layers / name for name in ("upper", "work", "root"))
        for directory in upper, work, root:
            directory.mkdir()
        options = f"lowerdir={TARGET_DIRECTORY}/package/image,upperdir={upper},workdir={work}"
        run_command("mount", "-t", "overlay", "-o", options, "overlay", root)
        self.callback(run_command, "umount", "--lazy", root)
        return root

    def boot_systemd(self, root: Path) -> None:
        for file in "etc/hosts", "etc/ssl/certs/ca-certificates.crt":
            shutil.copy(f"/{file}", root / file)
        shutil.copytree(SYSTEM_TESTS / "certbot", root / "etc", dirs_exist_ok=True)
        shutil.copytree("/etc/letsencrypt/live", root / "etc/letsencrypt/live")
        enable_site = "a2enmod proxy_fcgi rewrite ssl && a2ensite www.example.com www.example.com-le-ssl"
        run_command("chroot", root, "sh", "-c", enable_site)
        flags = ("--register=no", "--keep-unit", "--link-journal=no", "--console=read-only", "--resolv-conf=off")
        binds = (f"--bind-ro={host_path}:{container_path}" for host_path, container_path in BIND_MOUNTS.items())
        nspawn = Server("systemd-nspawn", "--boot", "--directory", root, *flags, *binds, address=443)
        self.enter_context(nspawn)
        self.callback(nspawn.stop)
        self.init_pid = run_command("pgrep", "--parent", str(nspawn.process.pid), "systemd").strip()
        wait_until(lambda: self.run_shell("systemctl is-system-running || true").strip() in ("running", "degraded"))

    def run_shell(self, script: str, status: int = 0) -> str:
        """Runs `script` as root in /srv, and returns its stdout and stderr."""
        clean_environment = ("env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive")
        shell = ("bash", "-ec", f"exec 2>&1; cd /srv; {script}")
        nsenter = ("nsenter", "--target", self.init_pid, "--all")
        return run_command(*nsenter, *clean_environment, *shell, status=status, timeout=120, stdin=subprocess.DEVNULL)

    def get_service_property(self, name: str) -> str:
        return self.run_shell(f"systemctl show --value --property {name} mcpman.service").strip()

    def read_journal(self) -> str:
        return self.run_shell("journalctl --sync; journalctl --output=cat -u mcpman.service -u mcpman.socket")
