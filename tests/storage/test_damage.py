import io
import zipfile

import pytest
import requests

from portal.accounts.models import User
from portal.space import actions, damage, queries
from portal.storage import blobs, integrity
from portal.storage.models import Blob, Damage
from portal.storage.store import store
from roost.transfer import TransferError
from tests.storage.clients import MIB, local_file, noise, offer, refusal, sha


def flip(content):
    wrong = bytes([content[0] ^ 1]) + content[1:]
    if not Blob.objects.filter(pk=sha(content), data__isnull=False).update(data=wrong):
        store().path(sha(content)).write_bytes(wrong)


def cut(content):
    store().path(sha(content)).write_bytes(content[:-1])


def lose(content):
    store().delete(sha(content))


def test_no_download_ends_well_and_uploading_again_mends_it_even_past_a_quota(alice, tmp_path):
    cases = [(flip, 100), (flip, 100_000), (flip, 2 * MIB), (cut, 2 * MIB), (lose, 2 * MIB)]
    for seed, (harm, size) in enumerate(cases):
        content = noise(size, seed)
        actions.clear_quota("user", "alice")
        folder = alice.folder({"data.bin": content})
        actions.set_quota("user", "alice", 0)
        harm(content)
        file = f"folders/{folder}/files/data.bin"
        for route, headers in (
            (f"folders/{folder}/zip/", {}),
            (file, {}),
            (file, {"Range": "bytes=0-9"}),
            (f"blobs/{sha(content)}", {}),
        ):
            Damage.objects.all().delete()
            with pytest.raises((requests.exceptions.ChunkedEncodingError, requests.HTTPError)):
                alice.get(route, headers=headers).raise_for_status()
            for known in file, f"folders/{folder}/zip/":
                assert '"data.bin" is' in alice.get(known).json()["detail"]
        assert damage.uses(sha(content)) == ["data.bin, uploaded by alice"]
        assert [each.name for each in queries.storage(alice.user).damaged] == ["data.bin"]
        assert alice.blobs.upload([local_file(tmp_path / "a", content)], ask_for_room=True) == size
        assert alice.get(file).content == content
        assert not Damage.objects.exists()


def test_admins_hear_once_and_a_file_that_is_back_is_forgiven(alice, settings, mailoutbox):
    settings.ROOST_SENDS_MAIL = True
    User.objects.create(username="admin", is_admin=True, email="admin@example.org")
    alice.store(content := noise(100_000))
    lose(content)
    assert integrity.check(sha(content)) == "missing"
    damage.follow_up()
    damage.follow_up()
    assert [mail.to for mail in mailoutbox] == [["admin@example.org"]]
    assert "1 file" in next(damage.concerns()).message
    assert [each.owners for each in queries.everyone().damaged] == [["alice"]]
    store().path(sha(content)).write_bytes(content)
    damage.follow_up()
    assert list(damage.concerns()) == []


def test_a_readers_doubt_marks_only_what_is_damaged(alice):
    alice.store(content := noise(100_000))
    assert alice.post(f"blobs/{sha(content)}/doubt").ok
    flip(content)
    assert refusal(alice.post(f"blobs/{sha(content)}/doubt")) == (500, "damaged")
    assert blobs.damage_of([sha(content)]) == {sha(content): "corrupt"}


def test_a_zip_that_has_rotted_is_not_blamed_on_its_maker(alice):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a", noise(100_000))
    alice.store(content := buffer.getvalue())
    flip(content)
    assert refusal(alice.post("folders/", json={"zip": {"sha256": sha(content)}}))[1] == "damaged"


def test_a_quota_refuses_before_any_file_is_sent(alice, tmp_path):
    actions.set_quota("user", "alice", 3 * MIB)
    files = [local_file(tmp_path / str(seed), noise(2 * MIB, seed)) for seed in range(2)]
    with pytest.raises(TransferError, match=r"no room for these files \(4"):
        alice.blobs.upload(files, ask_for_room=True)
    assert not Blob.objects.exists()
    huge = alice.post("blobs/uploads", json={**offer("huge", b""), "size": 4 * MIB})
    assert refusal(huge) == (413, "over_quota")
    with pytest.raises(requests.HTTPError, match="413"):
        alice.store(noise(4 * MIB))


def test_nginx_gets_only_what_it_can_answer(alice, bob, settings):
    settings.ROOST_NGINX_BLOBS = True
    alice.store(content := noise(100_000), b"a row")
    route = f"blobs/{sha(content)}"
    for headers in ({}, {"Range": "bytes=5-"}):
        place = alice.get(route, headers=headers).headers["X-Accel-Redirect"]
        assert place == f"/_blobs/{sha(content)[:2]}/{sha(content)}"
    assert alice.get(route, headers={"Range": "bytes=5-", "If-Range": '"x"'}).content == content
    assert alice.get(f"blobs/{sha(b'a row')}").content == b"a row"
    assert "X-Accel-Redirect" not in bob.get(route).headers
