from portal.dispatch import log_rate
from portal.jobs import logs
from roost import protocol
from tests.dispatch.simulation import Simulation

CHUNK = protocol.MAX_LOG_CHUNK_BYTES


def test_a_loud_log_is_skipped_ahead_and_costs_no_other_job_a_byte(alice, bob, monkeypatch):
    monkeypatch.setattr(log_rate, "USER_BYTES_PER_SECOND", CHUNK)
    pool = Simulation(alice)
    agent = pool.machine(cpus=3)
    own, others = pool.submit("queue 2"), pool.submit(user=bob)
    claims = {(claim.batch, claim.proc): claim for claim in agent.claims}

    def write(batch, proc, chunks, size=CHUNK):
        """Returns how far the portal then has its log."""
        said = {"attempt": claims[batch.pk, proc].attempt, "stream": "stdout", "data": bytes(size)}
        agent.report(*(protocol.Log(offset=each * size, **said) for each in chunks))
        return logs.read(batch, proc, "stdout").size

    assert write(own, 0, range(100)) == (2 + 8) * CHUNK  # the job's savings, and the user's
    assert write(own, 1, range(50), size=80) == 50 * 80
    assert write(others, 0, range(10)) == 10 * CHUNK
    pool.wait(1)
    assert write(own, 0, range(100, 200)) == 101 * CHUNK
    agent.end(claims[own.pk, 0], stdout=protocol.Content(data=b"the whole log"))
    assert logs.read(own, 0, "stdout").data == b"the whole log"
