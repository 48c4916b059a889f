import asyncio
from pathlib import Path

from roost import protocol
from tests.dispatch.simulation import LINUX, slot


def test_simulated_machines_run_jobs_and_the_audit_sees_one_that_is_dropped(pool, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "bench")
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, pool.environment[name])
    from load.fleet import Fleet, until
    from load.machines import Ledger
    from load.site import Site
    from load.viewers import Viewers

    site = Site(pool.url, pool.token, pool.database.query, pool.root)
    site.add_user("ann")
    site.submit("ann", 100_000)
    model = protocol.Advert(ad=LINUX, slots=[slot()], runs_anyone=True)
    fleet, viewers = Fleet(site, model, 3, 2, Ledger(job_seconds=0.5)), Viewers(pool.url, 0.5)

    async def run():
        try:
            viewers.open(site.cookie("ann"))
            await fleet.join()
            await until(lambda: fleet.ledger.acknowledged, "a result")
            await until(lambda: viewers.loads_ms and viewers.silences, "the page")
            await fleet.all_anew(fleet.cut_every_link)
            assert not any((await fleet.audit()).values())
            fleet.machines[0].running.popitem()[1].timer.cancel()
            await fleet.all_anew(fleet.cut_every_link)
            fleet.thaw()  # claims made ahead may fill the core that was freed
            await until(lambda: max(fleet.ledger.starts.values()) > 1, "the job's second start")
            assert (await fleet.audit())["Jobs started twice"] == 1
        finally:
            await viewers.close()
            await fleet.leave()

    asyncio.run(run())
    assert not viewers.faults
