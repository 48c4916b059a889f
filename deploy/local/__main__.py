"""`scripts/stack`: starts every member, and starts again any that ends, as systemd would."""

import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click
import filelock
import psycopg2
import requests

from .layout import CERTIFICATE, MIGRATE, PORT_FILE, Layout, Missing, last_port

_START_SECONDS = 180
_STOP_SECONDS = 30
_RESTART_SECONDS = 2


class Supervisor:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.logs = layout, layout.root / "logs"
        # The caller's own variables, such as those for S3 or mail, come along.
        self.environment = {**os.environ, **layout.environment()}
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self.stopping = threading.Event()
        self.logs.mkdir(exist_ok=True)

    def start(self, name: str) -> None:
        with (self.logs / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                self.layout.command(name),
                env=self.environment,
                cwd=self.layout.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl+C is for this process, which stops them in order
            )

    def run(self, command: list[str]) -> str:
        """Its last line."""
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise click.ClickException(done.stderr.strip())
        return done.stdout.strip().rpartition("\n")[2]

    def manage(self, *words: str) -> str:
        return self.run([*self.layout.command(MIGRATE)[:2], *words])

    def wait_for(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not condition():
            if self.stopping.wait(0.2):
                raise click.Abort
            for name, process in self.running.items():
                if process.poll() is not None:
                    said = (self.logs / f"{name}.log").read_text(errors="replace")[-2000:]
                    raise click.ClickException(f"{name} did not start:\n{said}")
            if time.monotonic() > deadline:
                raise click.ClickException(f"The stack did not start. See {self.logs}.")

    def query(self, statement: str) -> list[tuple[object, ...]] | None:
        with (
            suppress(psycopg2.OperationalError),
            closing(psycopg2.connect(self.environment["ROOST_DATABASE_URL"])) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute(statement)
            return cursor.fetchall()
        return None

    def is_whole(self) -> bool:
        """Only a dispatcher refuses an empty poll, and nginx finds it through a web process."""
        with suppress(requests.RequestException), requests.Session() as http:
            http.trust_env = False
            http.verify = str(self.layout.root / "ca.crt")
            return http.post(f"{self.layout.url}/agent/v1/poll", "{}", timeout=5).status_code == 400
        return False

    def watch(self) -> None:
        while not self.stopping.wait(_RESTART_SECONDS):
            for name, process in self.running.items():
                if process.poll() is not None:
                    self.start(name)
                    click.echo(f"{name} ended, and is now process {self.running[name].pid}.")
            if self.layout.https and self.layout.certificate_is_due():
                try:
                    self.certify()
                    self.running["nginx"].send_signal(signal.SIGHUP)
                except click.ClickException as error:
                    error.show()

    def certify(self) -> None:
        self.run(self.layout.command(CERTIFICATE))
        (self.layout.root / "ca.crt").write_text(self.layout.authority())

    def stop(self) -> None:
        for name, process in reversed(self.running.items()):
            # On SIGTERM, PostgreSQL would wait for whoever else is connected.
            process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
            process.send_signal(signal.SIGCONT)
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _start(stack: Supervisor, move_from: Path | None) -> None:
    layout = stack.layout
    layout.prepare()
    (layout.root / PORT_FILE).write_text(str(layout.ports["nginx"]))
    stack.start("postgres")
    stack.wait_for(lambda: stack.query("SELECT 1"))
    stack.run(layout.command(MIGRATE))
    if move_from:
        stack.manage("move_to_production", str(move_from))
        click.echo(
            f'Moved the portal from {move_from}. Leave its "roost up" running until every machine '
            "has connected here."
        )
    if layout.https:
        stack.certify()
    for name in layout.members[1:]:
        stack.start(name)
    stack.wait_for(stack.is_whole)


def _greet(stack: Supervisor) -> None:
    layout = stack.layout
    for name, process in stack.running.items():
        port = f", port {layout.ports[name]}" if name in layout.ports else ""
        click.echo(f"  {name:<13} process {process.pid}{port}")
    variables = layout.root / "environment"
    variables.touch(0o600)
    known = {**layout.environment(), "ROOST_URL": layout.url}
    if not stack.query("SELECT 1 FROM accounts_user WHERE username = 'admin'"):
        stack.manage("add_user", "admin", "--admin")
    known["ROOST_TOKEN"] = stack.manage("api_token", "admin")
    variables.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in known.items()))
    click.echo(
        f"Roost is at {layout.url}, with its logs in {stack.logs}.\n"
        f"Sign in as admin with this one-time link:\n\n"
        f"    {stack.manage('sign_in_link', 'admin')}\n\n"
        f'For "roost" and "roost manage": source {shlex.quote(str(variables))}\n'
        "Press Ctrl+C to stop."
    )


@click.command()
@click.option(
    "--data",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    help="Keeps everything in this folder. [default: a temporary one, deleted at the end]",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    help="0 takes the last one of this --data, or any free one.",
)
@click.option("--https", is_flag=True, help="Serves HTTPS, under the portal's own CA.")
@click.option(
    "--move-from",
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
    help='First moves the portal in this data folder of "roost up" into the stack.',
)
def main(data: Path | None, port: int, https: bool, move_from: Path | None) -> None:
    """Start the production stack on this machine's loopback, from the files in deploy/."""
    if move_from and not data:
        raise click.UsageError("--move-from needs --data, or Ctrl+C would delete the moved portal.")
    with ExitStack() as last:
        root = data or Path(last.enter_context(tempfile.TemporaryDirectory(prefix="roost-stack-")))
        if not data or not root.exists():
            root.mkdir(parents=True, exist_ok=True)
            root.chmod(0o711)  # under root, PostgreSQL runs as another account
        try:
            last.enter_context(filelock.FileLock(root / "stack.lock", timeout=0))
            stack = Supervisor(Layout(root, port or last_port(root), https=https))
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: stack.stopping.set())
            last.callback(stack.stop)
            _start(stack, move_from)
        except filelock.Timeout:
            raise click.ClickException(f"A stack is already running in {root}.") from None
        except Missing as name:
            raise click.ClickException(
                f"The program {name} is missing. On Debian: apt install postgresql redis nginx"
            ) from None
        except subprocess.CalledProcessError:
            message = f"Cannot make a database in {root}. Every account must be able to enter it."
            raise click.ClickException(message) from None
        _greet(stack)
        stack.watch()


main(prog_name="scripts/stack")
