"""The `roost` command."""

import click

from roost.cli.portal_commands import manage, up

main = click.Group("roost", commands=[up, manage])
