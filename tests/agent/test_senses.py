"""Linux's sensing, against a made-up /dev, /proc and /sys."""

import os
import time

import pytest

from agent.platforms.linux import senses
from agent.platforms.linux.processes import TICKS

KEYBOARD = 'N: Name="USB Keyboard"\nH: Handlers=sysrq kbd event12 leds\n\n'
LID = 'N: Name="Lid Switch"\nH: Handlers=event0\n\n'


class Machine:
    def __init__(self, root):
        self.root, self.uptime = root, 10_000.0
        self.write("proc/stat", "cpu  100 20 30 5000 700 4 6 9 0 0\n")

    def write(self, name, text="", used_ago=0):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (time.time() - used_ago, time.time()))

    def sensors(self, job_uids=()):
        return senses.Sensors(job_uids, str(self.root))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(senses, "uptime", lambda: machine.uptime)
    return machine


def test_a_server_is_idle_since_it_booted_and_waiting_for_disks_is_not_work(machine):
    found = machine.sensors().sense(0)
    assert (found.keyboard_idle, found.console_idle) == (10_000, 10_000)
    assert (found.busy_seconds, found.on_battery) == (160 / TICKS, False)


def test_a_remote_terminal_counts_for_the_keyboard_unless_it_is_a_jobs(machine):
    machine.write("dev/tty2", used_ago=5000)
    machine.write("dev/ttyS0")
    machine.write("dev/pts/3", used_ago=2000)
    found = machine.sensors().sense(0)
    assert (found.keyboard_idle, found.console_idle) == pytest.approx((2000, 5000), abs=100)
    assert machine.sensors([os.getuid()]).sense(0).keyboard_idle == 10_000


def test_a_key_at_the_desk_ends_the_idle_time(machine):
    machine.write("proc/bus/input/devices", LID + KEYBOARD)
    machine.write("dev/input/event12")
    sensors = machine.sensors()
    machine.uptime += 900
    assert sensors.sense(0).console_idle == 900
    machine.write("dev/input/event12", "x" * 24)
    assert sensors.sense(0).keyboard_idle == 0
    machine.uptime += 5
    assert sensors.sense(0).console_idle == 5
    sensors.close()


@pytest.mark.parametrize(("session", "idle"), [("wayland", None), ("tty", 10_000)])
def test_a_keyboard_that_cannot_be_watched_leaves_a_desktop_unknown(machine, session, idle):
    machine.write("proc/bus/input/devices", KEYBOARD)
    machine.write("run/systemd/sessions/2", f"UID=1000\nTYPE={session}\n")
    found = machine.sensors().sense(0)
    assert (found.keyboard_idle, found.console_idle) == (idle, idle)


@pytest.mark.parametrize(("status", "on_battery"), [("Discharging", True), ("Full", False)])
def test_the_machines_battery_counts_and_a_mouses_does_not(machine, status, on_battery):
    laptop = {"type": "Battery", "status": status, "capacity": 80}
    mouse = {"type": "Battery", "status": "Discharging", "capacity": 5, "scope": "Device"}
    for supply, facts in {"BAT0": laptop, "hidpp_battery_0": mouse}.items():
        for name, value in facts.items():
            machine.write(f"sys/class/power_supply/{supply}/{name}", f"{value}\n")
    found = machine.sensors().sense(0)
    assert (found.on_battery, found.battery_percent) == (on_battery, 80)
