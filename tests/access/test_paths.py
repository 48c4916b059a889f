"""Whatever a machine or a manifest calls a file, it stays in its place."""

import io
import ntpath
import os
import re
import zipfile
from pathlib import PureWindowsPath

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from portal.accounts.models import User
from portal.jobs import mirror, results
from portal.jobs.models import Attempt, LogChunk, Output
from portal.storage import zips
from roost import protocol
from roost.client.placing import Placer
from roost.client.receipts import Receipt
from roost.layout import Layout, spelled_for_windows
from roost.records import Result
from tests.dispatch.simulation import Simulation, counts, job, output_files, slot

PIECES = ["..", ".", "/", "//", "\\", "C:", ":", " ", "a", "out", "NUL", "conin$", "COM¹", "~"]
names = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)
DEVICE = re.compile(r"(CON|CONIN\$|CONOUT\$|NUL|COM¹) *(\..*)?", re.IGNORECASE)
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def stays_inside_on_windows(path):
    parts = PureWindowsPath(path).parts
    climbs = any(part.startswith("..") and not part.strip(". ") for part in parts)
    return not climbs and ntpath.normpath(ntpath.join("D:\\top", path, "")).startswith("D:\\top")


@quick
@given(names)
@example("C:out")
@example("C:/out")
@example("a/.. /.. /out")
def test_no_member_of_a_zip_leads_out_on_any_system(path):
    name = zips.name_of(path)
    assert not name.startswith("/")
    assert stays_inside_on_windows(name)


@quick
@given(names, names)
@example("a", "NUL .txt")
@example("a", "out/conin$")
@example("COM¹", "../out")
def test_a_result_stays_in_the_mirror_and_in_a_windows_folder_and_is_no_device(path, destination):
    result = Result(0, 1, "file", *map(spelled_for_windows, (path, destination)), "", 0)
    place = spelled_for_windows(Layout(7, [result]).place(result))
    assert stays_inside_on_windows(place)
    assert not [part for part in place.split("/") if DEVICE.fullmatch(part) or ":" in part]


def test_fetch_stays_in_its_folder_whatever_the_names(tmp_path):
    root = tmp_path / "job"
    root.mkdir()
    (root / "out").symlink_to(tmp_path)

    @quick
    @given(names, names)
    def check(path, destination):
        placer = Placer(7, [Result(0, 1, "file", path, destination, "", 0)], str(root), Receipt(0))
        assert os.path.realpath(placer.place(placer.results[0]).path).startswith(f"{root}/")

    check()


@pytest.mark.parametrize("folder", [".roost-fetch-8", ".ROOST-follow-8", "a/../.roost-fetch-8"])
def test_no_result_is_put_among_the_downloads_that_have_been_checked(tmp_path, folder):
    result = Result(0, 1, "file", "planted", f"{folder}/{'0' * 64}", "", 0)
    placer = Placer(7, [result], str(tmp_path), Receipt(0))
    assert placer.place(placer.results[0]).path.startswith(f"{tmp_path}/7.0/")


@pytest.fixture
def sim(alice):
    return Simulation(alice)


@pytest.mark.parametrize(
    ("description", "honest", "planted"),
    [
        ("", "new.txt", ".git/hooks/pre-commit"),
        ("transfer_output_files = res, a/b.txt", "res/deep/x", "run.sh"),
        ("transfer_output_files = res, a/b.txt", "a/b.txt", "a/c.txt"),
        ("transfer_output_files = res_$$(Arch)", "res_X86_64", "res_other"),
        ("transfer_output_files = .", "any/thing", "a/../../x"),
        ("transfer_new_folders = true", "any/thing", "/x"),
    ],
)
def test_a_machine_returns_only_what_its_claim_asks_for(sim, description, honest, planted):
    machine, batch = sim.machine(), sim.submit(f"{description}\nqueue 2")
    machine.end(files={honest: b"honest"})
    machine.end(files={planted: b"planted"}, directories=[f"{planted}2"])
    assert counts(batch) == {"completed": 1, "held": 1}
    assert planted in job(batch, 1).reason
    assert list(Output.objects.values_list("path", flat=True)) == [honest]


def test_a_machine_cannot_speak_for_anothers_attempt(sim):
    honest, batch = sim.machine("honest"), sim.submit()
    liar, attempt = sim.machine("liar"), honest.attempts[0]
    files = output_files({"result": b"forged"})
    liar.report(
        protocol.Progress(attempt=attempt, state="running"),
        protocol.Log(attempt=attempt, stream="stdout", offset=0, data=b"forged"),
        protocol.Checkpoint(attempt=attempt, number=1, files=files),
        protocol.Ended(attempt=attempt, outcome=protocol.Outcome.EXITED, outputs=files),
    )
    assert counts(batch) == {"running": 1}
    assert Attempt.objects.get().state == "claimed"
    assert not Output.objects.exists()
    assert not LogChunk.objects.exists()


@pytest.mark.parametrize("name", ["MachineGroup", "machineowner", "MACHINE"])
def test_a_machine_cannot_advertise_its_way_to_a_job_kept_for_others(sim, name):
    claim = {name: '"trusted"'}
    liar = sim.machine(ad=claim, slots=[slot(ad=claim), slot(id=2, resources={name: 1})])
    sim.submit(f'requirements = {name} == "trusted" || {name} =?= 1\nqueue')
    assert not liar.claims
    sim.submit()
    assert liar.claims


def test_remaps_and_odd_names_stay_inside_the_zip_and_the_share(sim, settings, tmp_path):
    settings.ROOST_MIRROR = str(share := tmp_path / "deep" / "share")
    share.mkdir(parents=True)
    remaps = f"up = ../../../up; root = {tmp_path}/root; drive = C:\\drive"
    machine = sim.machine()
    batch = sim.submit(
        f'transfer_output_remaps = "{remaps}"\ntransfer_new_folders = true\nqueue', name="../.."
    )
    sent = ["up", "root", "drive", "..\\..\\back", "C:/x", "D:y", ".. /z", "nul"]
    machine.end(files={name: name.encode() for name in sent})
    batch.refresh_from_db()
    mirror.mirror_due()
    copies = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(path.read_text() for path in copies) == sorted(sent)
    (own,) = (share / "alice").iterdir()
    assert all(path.is_relative_to(own) for path in copies)
    with zipfile.ZipFile(io.BytesIO(b"".join(results.zipped(batch)))) as archive:
        assert len(set(archive.namelist())) == len(sent)
        assert all(map(stays_inside_on_windows, archive.namelist()))


def test_two_users_never_share_a_folder_of_the_mirror(sim, settings, tmp_path):
    settings.ROOST_MIRROR, machine = str(tmp_path), sim.machine()
    for name in ("ann.", "ann_", "con", "_con"):
        sim.submit(user=User.objects.create(username=name))
        machine.end(files={"result": b""})
    mirror.mirror_due()
    assert len(list(tmp_path.iterdir())) == 4
