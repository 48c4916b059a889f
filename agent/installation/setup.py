"""The `roost-agent-setup` command, which the installers run too."""

import argparse
import os
import sys
import time
from pathlib import Path

from agent import installation, invitation
from agent.errors import AgentError
from agent.installation.base import System
from agent.invitation import Invitation
from agent.options import tidy_address

WAIT_SECONDS = 30
FIRST_SETTINGS = """\
# This machine's own settings, in HTCondor's syntax. They win over the portal's.

# The portal's admins may replace the installed agent with a newer one.
ALLOW_UPGRADES = true
"""


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="roost-agent-setup", description="Sets the agent up as a service of this machine."
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    joining = argparse.ArgumentParser(add_help=False)
    joining.add_argument("--portal", metavar="URL", help="its address")
    joining.add_argument("--token", help="a join token (default: the variable ROOST_JOIN_TOKEN)")
    joining.add_argument("--name", help="the machine's name in the pool (default: the host's)")
    joining.add_argument("--config", metavar="FILE", help="becomes this machine's settings file")
    joining.add_argument("--wait", action="store_true", help="report whether the machine joins")
    summary = "Start the service, now and at each boot. Options that are left out keep their value."
    commands.add_parser("join", parents=[joining], help=summary).set_defaults(act=join)
    if sys.platform == "win32":
        commands.add_parser("end-processes").set_defaults(act=end_processes)
        commands.add_parser("forget").set_defaults(act=forget)
    else:
        summary = "Copy this bundle to /opt/roost-agent, add its systemd unit, and join."
        commands.add_parser("install", parents=[joining], help=summary).set_defaults(act=install)
        remove = commands.add_parser("uninstall", help="Stop the service and undo `install`.")
        remove.add_argument("--purge", action="store_true", help="with its identity and settings")
        remove.set_defaults(act=uninstall)
    return top


def join(options: argparse.Namespace) -> None:
    system = installation.native()
    system.make_folders()
    invited = _invitation(options, system)
    if options.config:
        system.config.write_bytes(Path(options.config).read_bytes())
    elif not system.config.exists():
        system.config.write_text(FIRST_SETTINGS)
    if not invited:
        print("The agent is installed, and waits for `roost-agent-setup join --portal --token`.")
        return
    invitation.save(system.state, invited)
    system.start_service()
    if options.wait and invited.token:
        _await_enrolment(system, invited.portal)


def _invitation(options: argparse.Namespace, system: System) -> Invitation | None:
    """Empty options count as missing, since an MSI passes them all."""
    token = (options.token or os.environ.get("ROOST_JOIN_TOKEN", "")).strip()
    earlier = None if options.portal and token else invitation.read(system.state)
    if not (earlier or options.portal or token):
        return None
    if not (earlier or (options.portal and token)):
        raise AgentError("To join a pool, give both the portal's address and a join token.")
    earlier = earlier or Invitation("")
    portal = tidy_address(options.portal or earlier.portal)
    return Invitation(portal, token or earlier.token, options.name or earlier.name)


def _await_enrolment(system: System, portal: str) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while (left := invitation.read(system.state)) and left.token:
        if (why := system.why_service_stopped()) is not None:
            raise AgentError(f"The agent is installed, but it stopped before it joined. {why}")
        if time.monotonic() > deadline:
            print(
                f"The agent is installed, and waits for {portal} or for an admin's approval. "
                "`roost-agent doctor` says which."
            )
            return
        time.sleep(0.2)
    print(f"This machine has joined the pool at {portal}.")


if sys.platform == "win32":
    from agent.installation import windows

    def end_processes(options: argparse.Namespace) -> None:
        windows.end_processes()

    def forget(options: argparse.Namespace) -> None:
        windows.forget_machine()

else:
    from agent.installation import linux

    def install(options: argparse.Namespace) -> None:
        _invitation(options, linux.Linux())  # a mistake must not leave the old agent stopped
        if options.config:
            Path(options.config).read_bytes()
        linux.install()
        join(options)

    def uninstall(options: argparse.Namespace) -> None:
        linux.uninstall(options.purge)


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        options.act(options)
    except (AgentError, OSError) as error:
        message = f"roost-agent-setup: {error}"
        if sys.stderr:
            print(message, file=sys.stderr)
        else:  # within an MSI, which keeps only the exit code
            (installation.native().config.parent / "setup.log").write_text(f"{message}\n", "utf-8")
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
