from contextlib import ExitStack

import pytest

from portal.production import locks
from tests.chaos.proxy import Proxy
from tests.e2e.stack import Stack

# Notes each write of a dispatcher, and whether its connection had the pen.
WITNESS = f"""
CREATE TABLE witness (writer text, had_pen bool);
CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('application_name') LIKE 'dispatcher%' THEN
        INSERT INTO witness VALUES (
            current_setting('application_name'), pg_backend_pid() IN ({locks.HOLDER % locks.PEN})
        );
    END IF;
    RETURN NULL;
END $$;
DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE tablename ~ '^(jobs|pool|storage)_' LOOP
        EXECUTE format('CREATE TRIGGER witness AFTER INSERT OR UPDATE OR DELETE ON %I'
            ' EXECUTE FUNCTION witness()', name);
    END LOOP;
END $$;
"""


@pytest.fixture(scope="module")
def running_stack(stack_template):
    """Under HTTPS, as nginx.conf is written. Each dispatcher has a wire to PostgreSQL to cut."""
    with ExitStack() as wires, Stack(stack_template, https=True) as stack:
        stack.wires = {}
        for name in stack.layout.named("dispatcher"):
            stack.wires[name] = wire = wires.enter_context(Proxy(stack.ports["postgres"]))
            url = stack.layout.database_url(wire.port)
            stack.variables[name] = {"ROOST_DATABASE_URL": url, "PGAPPNAME": name}
        stack.start_database()
        stack.database.query(WITNESS)
        stack.start_portal()
        stack.add_agent("a", "NUM_CPUS = 2")
        yield stack


@pytest.fixture
def stack(running_stack):
    running_stack.start_portal()
    yield running_stack
    assert running_stack.database.query("SELECT DISTINCT had_pen FROM witness") == [(True,)]
