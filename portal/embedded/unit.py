"""The text of the portal's systemd unit, and of its file of variables."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from portal.embedded.door import Door
from portal.refusals import Refusal

# The client's and the agent's, and one that the command line carries.
_NOT_THE_PORTALS = {"ROOST_URL", "ROOST_TOKEN", "ROOST_JOIN_TOKEN", "ROOST_DATA"}
_ALSO = {"PATH", "XDG_CONFIG_HOME", "SSL_CERT_FILE"}
_PATHS = {"ROOST_BLOBS", "ROOST_MIRROR", "ROOST_LDAP_CA"}

_UNIT = """\
# Written by "roost up --at-boot", which replaces it. "roost up --not-at-boot" removes it.
[Unit]
Description=Roost portal
{order}StartLimitIntervalSec=0

[Service]
Type=exec
{account}EnvironmentFile={variables}
ExecStart={command}
Restart=always
RestartSec=5
# The portal stops its own agent first, which keeps each job in a cgroup below this one.
KillMode=mixed
Delegate=yes
OOMPolicy=continue
TimeoutStopSec=660

[Install]
WantedBy={target}
"""


def options(data: Path, door: Door, with_agent: bool) -> list[str]:
    words = ["--data", str(data), "--host", door.host, "--port", str(door.port)]
    if not with_agent:
        words.append("--no-agent")
    if door.https is not None:
        words.append("--https" if door.https else "--plain-http")
    for option, path in (("--cert", door.certificate), ("--key", door.key)):
        if path:
            if not os.access(path, os.R_OK):
                raise Refusal(f"Cannot read {path}, which {option} names.")
            words += [option, str(path.absolute())]
    return words


def text(command: Sequence[str], data: Path, variables: Path, *, is_system: bool) -> str:
    for word in (*command, str(variables)):
        if not word.isprintable():
            raise Refusal(f"A systemd unit cannot hold {word!r}. Choose a plainer name.")
    order = (
        "Wants=network-online.target\nAfter=network-online.target remote-fs.target\n"
        f"RequiresMountsFor={_quoted(str(data))}\n"
    )
    program, *arguments = command
    return _UNIT.format(
        order=order if is_system else "",
        account="User=root\n" if is_system else "",  # it sets HOME
        variables=str(variables).replace("%", "%%"),
        command=" ".join([_quoted(program), *(_quoted(a.replace("$", "$$")) for a in arguments)]),
        target="multi-user.target" if is_system else "default.target",
    )


def _quoted(word: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%")
    return word if re.fullmatch(r"[\w./:-]+", word) else f'"{escaped}"'


def variables(environment: Mapping[str, str]) -> str:
    lines = []
    for name, value in sorted(environment.items()):
        is_own = re.fullmatch(r"ROOST_\w+", name, re.ASCII) and name not in _NOT_THE_PORTALS
        if value and (is_own or name in _ALSO):
            whole = os.path.abspath(value) if name in _PATHS else value
            escaped = re.sub(r'["\\$`]', r"\\\g<0>", whole)
            lines.append(f'{name}="{escaped}"\n')
    return "".join(lines)
