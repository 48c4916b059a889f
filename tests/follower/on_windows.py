"""Run under Wine, in a job folder, by test_with_a_pool.py."""

import time
import winreg
from pathlib import Path

import roost
from roost import locks
from roost.follower import places
from roost.userlog import appending


def starts_at_sign_in():
    run = winreg.CreateKey(
        winreg.HKEY_CURRENT_USER, r"Software\Microsoft\Windows\CurrentVersion\Run"
    )
    values = (winreg.EnumValue(run, at) for at in range(winreg.QueryInfoKey(run)[1]))
    return any("roost.follower" in command for _, command, _ in values)


with locks.holding("torn.log", 0):
    assert Path("torn.log").read_bytes() == b""
Path("torn.log").write_bytes(b"005 (001.0")
appending.append("torn.log", ["whole\n...\n"], 0)
assert Path("torn.log").read_bytes() == b"whole\n...\n"

client = roost.Client(notice=print)
batch = client.submit("job.sub", {"hold": "true"}, follow=True)
try:
    assert Path("logs/job.log").read_text().count("Job submitted") == 2
    assert client.following.catch_up(batch, timeout=120)
    assert places.is_running(places.home())
    assert starts_at_sign_in()
    client.release(batch)
    client.wait(batch, 120)
    assert client.following.catch_up(batch, timeout=120)
finally:
    client.following.stop()  # or a failure would leave the test waiting for the follower
while places.is_running(places.home()):
    time.sleep(0.05)
assert not starts_at_sign_in()
