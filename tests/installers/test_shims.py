"""`roost shims`, from the runtime that the installers carry."""

import shutil
import subprocess

WORDS = ["-constraint", 'Owner == "admin" && ProcId > 0', "-af:j", 'strcat(Owner, " %PATH% *")']
EXPECTED = "1.1 admin %PATH% *\n"


def test_the_commands_run_on_linux_and_windows(stocked_pool, site, wine):
    pool, lab = stocked_pool, stocked_pool.root / "my lab"
    for kind in ("zip", "tar.gz"):
        shutil.unpack_archive(site.download(kind, pool.root / f"agent.{kind}"), lab)
    folder = pool.folder({"job.py": "", "job.sub": "executable = job.py\r\nqueue 2\r\n"})

    known = {"ROOST_URL": pool.url, "ROOST_TOKEN": pool.token}
    told = wine.run(lab / "Roost" / "bin" / "roost.exe", "shims", wine.path(lab / "exe"))
    assert "Wrote 14 commands" in told.stdout
    submit = [lab / "exe" / "condor_submit.exe", "-terse", "-spool", "job.sub"]
    assert wine.run(*submit, cwd=folder, env=known).stdout == "1.0 - 1.1\n"
    assert wine.run(lab / "exe" / "condor_q.exe", *WORDS, env=known).stdout == EXPECTED
    wine.run(lab / "exe" / "condor_rm.exe", "9.0", env=known, status=1)

    def run(*command):
        return subprocess.check_output(command, env=pool.client_environment(), text=True)

    run(lab / "roost-agent" / "bin" / "roost", "shims", lab / "sh")
    assert run(lab / "sh" / "condor_q", *WORDS) == EXPECTED
