"""The commands of a whole stack, read from the units, roost.env and nginx's configuration.

Only places change: folders move under one root, and ports to free ones on loopback.
"""

import getpass
import json
import os
import pwd
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import sysconfig
import time
from contextlib import ExitStack, suppress
from pathlib import Path

DEPLOY = Path(__file__).resolve().parents[1]
MIGRATE, CERTIFICATE = "migrate", "certificate"  # run once, before the rest
_WEEK_SECONDS = 7 * 86_400
PORT_FILE = "port"


class Missing(Exception):
    """Its text is the name of a program that is not installed."""


def program(name: str) -> str:
    # Debian keeps PostgreSQL's off the PATH, and nginx off an ordinary account's.
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))
    places = [*map(str, reversed(versions)), os.environ.get("PATH", os.defpath), "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(places)):
        return found
    raise Missing(name)


def _values(file: str, key: str) -> list[str]:
    return re.findall(rf"^{key}=(.*)$", (DEPLOY / file).read_text(), re.MULTILINE)


def _replaced(text: str, old: str, new: str) -> str:
    if old not in text:
        raise LookupError(f'deploy/ no longer says "{old}".')
    return text.replace(old, new)


def _free_ports(names: list[str]) -> dict[str, int]:
    """Below those that the system lends to connections, which could take one during a restart."""
    ports: dict[str, int] = {}
    with ExitStack() as taken:
        while len(ports) < len(names):
            port = 20_000 + int.from_bytes(os.urandom(2)) % 12_000
            try:
                taken.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError:
                continue
            ports[names[len(ports)]] = port
    return ports


def last_port(root: Path) -> int:
    """That of the folder's last start, where agents and logins look. 0 if it is not free."""
    with suppress(OSError, ValueError):
        port = int((root / PORT_FILE).read_text())
        socket.create_server(("127.0.0.1", port)).close()
        return port
    return 0


class Layout:
    """Members: postgres, redis, nginx, web-1, web-2, dispatcher-1, dispatcher-2, worker, beat."""

    def __init__(self, root: Path, port: int = 0, *, https: bool = False) -> None:
        self.root, self.https = root, https
        self.data, self.postgres, self.nginx = root / "data", root / "postgres", root / "nginx"
        self._units: dict[str, tuple[str, str]] = {}  # a member's file, and its instance
        for unit in " ".join(_values("systemd/roost.target", "Wants")).split():
            if found := re.fullmatch(r"roost-(\w+)(?:@(\d+))?\.service", unit):
                role, instance = found.groups("")
                name = f"{role}-{len(self.named(role)) + 1}" if instance else role
                self._units[name] = unit.replace(instance, ""), instance
        listening = [name for name, (_, instance) in self._units.items() if instance]
        self.ports = _free_ports(["postgres", "redis", "nginx", "redirect", *listening])
        self.ports["nginx"] = port or self.ports["nginx"]
        self.members = ["postgres", "redis", *self._units]

    def named(self, role: str) -> list[str]:
        return [name for name in self._units if name.partition("-")[0] == role]

    @property
    def url(self) -> str:
        return f"http{'s' * self.https}://127.0.0.1:{self.ports['nginx']}"

    def environment(self) -> dict[str, str]:
        lines = re.findall(r"^(\w+)=(.*)$", (DEPLOY / "roost.env").read_text(), re.MULTILINE)
        return {
            **{name: text.replace("/var/lib/roost", str(self.data)) for name, text in lines},
            "ROOST_PUBLIC_URL": self.url,
            "ROOST_DATABASE_URL": self.database_url(self.ports["postgres"]),
            "ROOST_REDIS_URL": f"redis://:{self._password()}@127.0.0.1:{self.ports['redis']}/0",
        }

    def authority(self) -> str:
        """The certificate of the portal's own CA."""
        return str(json.loads((self.data / "authority.json").read_text())["certificate"])

    def certificate_is_due(self) -> bool:
        """As roost-certificate.service decides it."""
        issued = (self.data / "server.pem").stat().st_mtime
        sources = (self.data / name for name in ("authority.json", "announced_addresses"))
        is_outdated = any(each.exists() and each.stat().st_mtime > issued for each in sources)
        return is_outdated or time.time() - issued > _WEEK_SECONDS

    def database_url(self, port: int) -> str:
        return f"postgresql://roost:{self._password()}@127.0.0.1:{port}/postgres"

    def _password(self) -> str:
        """Other accounts, and their jobs, can reach loopback too."""
        file = self.root / "password"
        if not file.exists():
            file.touch(0o600)
            file.write_text(os.urandom(16).hex())
        return file.read_text()

    def command(self, name: str) -> list[str]:
        if name == "postgres":
            settings = ["unix_socket_directories=", "max_connections=300"]
            return [
                *_not_as_root(program("postgres")),
                *("-D", str(self.postgres / "data"), "-h", "127.0.0.1"),
                *("-p", str(self.ports[name]), *(f"--{each}" for each in settings)),
            ]
        if name == "redis":
            return [program("redis-server"), str(self.root / "redis.conf")]
        file, instance = self._units.get(name, (f"roost-{name}.service", ""))
        (line,) = _values(f"systemd/{file}", "ExecStart")
        moves = {
            "%i": str(self.ports[name]) if instance else "",
            "/opt/roost/bin/roost": os.path.join(sysconfig.get_path("scripts"), "roost"),
            "/usr/sbin/nginx": program("nginx"),
            "/etc/roost/nginx/nginx.conf": str(self.nginx / "nginx.conf"),
        }
        words = [moves.get(word, word) for word in shlex.split(line)]
        # A root's nginx would hand its workers to an account that cannot read the blobs.
        if name == "nginx" and os.geteuid() == 0:
            words += ["-g", f"user {getpass.getuser()};"]
        return words

    def prepare(self, blobs: str = "") -> None:
        """Writes the configuration, and makes the database unless it is there."""
        self._write_nginx(blobs or self.environment()["ROOST_BLOBS"])
        (self.root / "redis.conf").touch(0o600)
        (self.root / "redis.conf").write_text(
            f'bind 127.0.0.1\nport {self.ports["redis"]}\nsave ""\nrequirepass {self._password()}\n'
        )
        self.postgres.mkdir(exist_ok=True)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", "nobody", self.postgres], check=True)
        if not (self.postgres / "data").exists():
            self._make_database()

    def _make_database(self) -> None:
        password = self.postgres / "password"
        password.touch(0o600)
        password.write_text(self._password())
        shutil.chown(password, self.postgres.stat().st_uid)
        options = ["--username=roost", "--auth=scram-sha-256", "--pwfile=password"]
        options += ["--encoding=UTF8", "--locale=C", "--no-sync", "--pgdata=data"]
        command = [*_not_as_root(program("initdb")), *options]
        subprocess.run(command, cwd=self.postgres, stdout=subprocess.DEVNULL, check=True)
        password.unlink()

    def _write_nginx(self, blobs: str) -> None:
        shutil.copytree(DEPLOY / "nginx", self.nginx, dirs_exist_ok=True)
        text = (self.nginx / "nginx.conf").read_text()
        for old, new in {
            "/var/cache/roost-nginx": str(self.nginx),
            "/var/lib/roost/blobs": blobs,
            "/var/lib/roost/server.pem": str(self.data / "server.pem"),
            "listen 80": f"listen 127.0.0.1:{self.ports['redirect']}",
            "listen 443 ssl": f"listen 127.0.0.1:{self.ports['nginx']}{' ssl' * self.https}",
            "https://$host": self.url,
        }.items():
            text = _replaced(text, old, new)
        if authorities := ssl.get_default_verify_paths().cafile:
            text = _replaced(text, "/etc/ssl/certs/ca-certificates.crt", authorities)
        if not self.https:
            text = re.sub(r"^ *ssl_.*\n", "", text, flags=re.MULTILINE)
        (self.nginx / "nginx.conf").write_text(text)
        text = (self.nginx / "web-processes.conf").read_text()
        for name in self.named("web"):
            text = _replaced(text, f":{self._units[name][1]} ", f":{self.ports[name]} ")
        (self.nginx / "web-processes.conf").write_text(text)


def _not_as_root(path: str) -> list[str]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return [path]
    nobody = pwd.getpwnam("nobody")
    ids = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
    return [program("setpriv"), *ids, path]
