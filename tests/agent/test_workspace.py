import asyncio
import os

import pytest

from agent import platforms
from agent.errors import AgentError
from agent.platforms.base import Isolation
from agent.workspace import Workspace


@pytest.fixture
def platform():
    async def make():
        return platforms.native()("test", Isolation(False, range(0), False))

    return asyncio.run(make())


@pytest.fixture
def workspace(tmp_path, platform):
    return Workspace(tmp_path / "execute/own", platform)


def test_what_is_planted_in_an_emptied_sandbox_never_reaches_the_next_job(workspace):
    first, second = workspace.sandbox_path("a"), workspace.sandbox_path("b")
    workspace.make_sandbox(first, "alice")
    still_open = os.open(first, os.O_RDONLY)
    workspace.recycle(first, "alice", [])
    os.symlink("elsewhere", "job", dir_fd=still_open)
    os.close(still_open)
    workspace.make_sandbox(second, "alice")
    assert os.listdir(second) == []


def test_a_sandbox_that_will_not_go_is_tried_again(workspace, monkeypatch):
    sandbox = workspace.sandbox_path("a")
    workspace.make_sandbox(sandbox, "alice")
    os.mkfifo(f"{sandbox}/locked")

    def refuse(path):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse)
        workspace.remove(sandbox)
    [stuck] = workspace.litter(spares=False)
    workspace.remove(stuck)
    assert not list(workspace.path.rglob("locked"))


def test_a_link_in_the_place_of_the_agents_folder_is_refused(tmp_path, platform):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "own").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(AgentError, match="Remove it"):
        Workspace(tmp_path / "own", platform)
