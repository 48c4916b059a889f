"""overview."""

import click

from . import output
from .shared import connect, json_option


@click.command()
@click.option(
    "--hours", default=24, type=click.IntRange(min=1), help="How far back; 24 by default."
)
@json_option
def overview(hours: int, as_json: bool) -> None:
    """For admins: what needs attention, and who used the pool."""
    found = connect().pool.overview(hours)
    if as_json:
        output.json_value(found)
        return
    for message in [each.message for each in found.attention] or ["Nothing needs attention."]:
        output.say(output.one_line(message))
    output.say(
        f"\nIn {output.counted(hours, 'hour')}: {found.core_hours:,.1f} core-hours, of which"
        f" {sum(found.wasted_hours.values()):,.1f} were wasted."
        f" Storage holds {output.size(found.stored_bytes)};"
        f" {output.size(found.free_bytes)} are free.\n"
    )
    output.table(
        ("USER", "ATTEMPTS", "CORE-HOURS", "WASTED", "STORED"),
        (
            (
                u.name,
                u.attempts,
                f"{u.core_hours:,.1f}",
                f"{u.wasted_hours:,.1f}",
                output.size(u.stored_bytes),
            )
            for u in found.users
        ),
    )
