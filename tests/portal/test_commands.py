"""The management commands, and the settings that they read."""

import io

import pytest
from django.core.management import CommandError, call_command

from portal import environment
from portal.accounts.actions import redeem_sign_in_link
from portal.accounts.authentication import user_for_token
from portal.data_folder import DataFolder
from portal.pool import actions
from portal.refusals import Refusal
from roost import login


def last_line(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue().splitlines()[-1]


def test_add_user_ends_with_the_users_token(db):
    assert not user_for_token(last_line("add_user", "carol")).is_admin
    assert user_for_token(last_line("add_user", "dave", "--admin")).is_admin
    assert user_for_token(last_line("api_token", "CAROL")).username == "carol"


def test_sign_in_link_is_a_path_until_the_address_is_known(alice, settings):
    path = last_line("sign_in_link", "alice")
    assert path.startswith("/sign-in/")
    assert redeem_sign_in_link(path.split("/")[2]) == alice
    settings.ROOST_URL = "https://roost.example.org"
    assert last_line("sign_in_link", "alice").startswith("https://roost.example.org/sign-in/")


def test_a_join_token_lets_several_machines_in_for_the_first_admin(alice, admin):
    last_line("add_user", "another", "--admin")
    token = last_line("join_token")
    assert {actions.enrol(token, name, name).owner for name in "abcdef"} == {admin}
    assert actions.enrol(last_line("join_token", "--owner", "alice"), "g", "g").owner == alice


def test_revoke_machine_goes_by_name(admin):
    actions.enrol(last_line("join_token"), "Lab-1", "one")
    last_line("revoke_machine", "lab-1")
    assert actions.machine_for_credential("one") is None


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("add_user Alice", "already a user"),
        ("sign_in_link nobody", "no user named 'nobody'"),
        ("join_token", "no admin yet"),
        ("join_token --owner nobody", "no user named 'nobody'"),
        ("join_token --owner alice --uses 0", "from 1 to"),
        ("join_token --owner alice --days nan", "--days"),
        ("revoke_machine nothing", "no machine named 'nothing'"),
    ],
)
def test_a_refused_command_names_its_cause_and_exits_2(alice, command, cause):
    with pytest.raises(CommandError, match=cause) as refused:
        last_line(*command.split())
    assert refused.value.returncode == 2


def test_no_migration_is_missing(db):
    assert last_line("makemigrations", "--check", "--dry-run") == "No changes detected"


def test_djangos_checks_find_nothing(db):
    assert "no issues" in last_line("check", "--database", "default", "--fail-level", "WARNING")


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (environment.positive_number, "0"),
        (environment.positive_number, "nan"),
        (environment.origin, "roost.example.org"),
        (environment.origin, "https://example.org/roost"),
        (environment.origin, "https://example.org:800O"),
        (environment.postgresql, "mysql://roost:hunter2@db/roost"),
        (environment.postgresql, "postgresql://roost:hunter2@db:port/roost"),
        (environment.log_level, "loud"),
        (environment.time_zone, "Mars/Olympus"),
        (environment.time_zone, "Europe"),
    ],
)
def test_a_bad_setting_is_refused_by_its_name_and_not_its_value(monkeypatch, parse, text):
    monkeypatch.setenv("ROOST_EXAMPLE", text)
    with pytest.raises(Refusal, match=r"^The variable ROOST_EXAMPLE must be right\.$"):
        environment.read("ROOST_EXAMPLE", None, parse, "right")


def test_a_folder_in_other_use_keeps_its_mode_and_our_files_are_private(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "notes.txt").touch()
    DataFolder(tmp_path).create()
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    assert (tmp_path / "secret_key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"url": 1, "token": 2}', b"\xff"])
def test_a_damaged_login_counts_as_none_and_can_be_replaced(monkeypatch, tmp_path, damage):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert login.load() is None
    login.save("http://one", "a")
    login.path().write_bytes(damage)
    assert login.load() is None
    login.save("http://two/", "b")
    assert login.load() == ("http://two", "b")
