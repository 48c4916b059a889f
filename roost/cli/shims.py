"""shims."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import click

from . import output
from .shared import json_option


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@json_option
def shims(folder: Path, as_json: bool) -> None:
    """Write condor_submit, condor_q and HTCondor's other commands into DIR.

    With DIR first on your PATH, scripts and tools that were written for HTCondor use Roost.
    """
    from roost.shims import launchers

    folder = Path(os.path.abspath(folder))
    written = launchers.write(folder)
    if as_json:
        output.json_value({"directory": str(folder), "commands": [each.stem for each in written]})
        return
    output.say(f"Wrote {len(written)} commands into {folder}.")
    if Path(shutil.which("condor_submit") or "").parent == folder:
        return
    output.say("To use them, put that folder first on your PATH:")
    if sys.platform == "win32":
        output.say(f'  $env:PATH = "{folder};$env:PATH"')
    else:
        output.say(f'  export PATH={shlex.quote(str(folder))}:"$PATH"')
