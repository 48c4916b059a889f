"""nodes."""

import click

from roost.workflow_records import NODE_STATES, NodeRow

from . import output
from .shared import connect, json_option


@click.command()
@click.argument("batch")
@click.option(
    "--state",
    "states",
    type=click.Choice(NODE_STATES, case_sensitive=False),
    multiple=True,
    help="Only nodes in this state.",
)
@json_option
def nodes(batch: str, states: tuple[str, ...], as_json: bool) -> None:
    """Show a workflow's nodes, with their states and their jobs."""
    client = connect()
    workflow = client.workflow(batch)
    rows = [row for row in client.nodes(batch) if not states or row.state in states]
    if as_json:
        output.json_value(rows)
        return
    if rows:
        heads = ("NODE", "STATE", "JOBS", "PRE", "POST", "RETRIES", "EXIT")
        output.table(heads, (_cells(workflow.batch, row) for row in rows))
    counts = ", ".join(f"{count:,} {state}" for state, count in workflow.counts.items() if count)
    output.notice(f"Workflow {workflow.batch}: {workflow.state}. Nodes: {counts}.")


def _cells(batch: int, row: NodeRow) -> tuple[str | int | None, ...]:
    jobs = "..".join(f"{batch}.{proc}" for proc in sorted({*row.jobs[:1], *row.jobs[-1:]}))
    scripts = (None if proc is None else f"{batch}.{proc}" for proc in (row.pre, row.post))
    code = None if row.exit_code is None else str(row.exit_code)
    return row.name, row.state, jobs, *scripts, row.retries or None, code
