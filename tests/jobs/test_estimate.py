import pytest

from portal.dispatch import questions
from portal.jobs import actions, estimate
from tests.dispatch.simulation import Simulation


@pytest.mark.parametrize(
    "last", ["request_cpus = 4", "request_memory = 64GB", "requirements = Big =?= true"]
)
@pytest.mark.parametrize("way_out", ["a machine joins", "it is held"])
def test_no_end_is_promised_while_a_job_fits_no_machine(alice, monkeypatch, last, way_out):
    sim = Simulation(alice)
    monkeypatch.setattr(questions, "ask", lambda ask: ask(sim.dispatcher.state))
    machine = sim.machine()
    batch = sim.submit(f"queue 20\n{last}\nqueue")
    machine.end()

    def left():
        batch.refresh_from_db()
        return estimate.seconds_left(batch)

    assert left() is None
    if way_out == "it is held":
        sim.do(actions.hold, alice, batch, [20])
    else:
        sim.machine("big", cpus=4, memory=2**17, ad={"Big": "true"})
    assert left() is not None
