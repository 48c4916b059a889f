from urllib.parse import urlsplit

from tests.agent.rig import Rig, until
from tests.chaos.proxy import Proxy


def test_a_proxy_that_hangs_up_on_the_socket_costs_no_job():
    with Rig() as rig, Proxy(urlsplit(rig.portal.url).port) as proxy:
        rig.start()
        rig.agent.command += ["--proxy", f"127.0.0.1:{proxy.port}"]
        rig.reconnected(rig.agent.restart)
        go = rig.mailbox() / "go"
        claim = rig.begin(f"echo ready; {until(go)}")
        with proxy.refusing_tunnels():
            rig.wait(lambda: proxy.tunnels_refused > 1)
        go.touch()
        assert rig.end_of(claim).exit_code == 0
