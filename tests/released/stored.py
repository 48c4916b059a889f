"""A release's stored data, put back to work. The recorder and the test both go this way."""

import hashlib
import io
import json
import tarfile
import zipfile

ARCHIVE = "stored.tar.xz"
MACHINE = "kept"
# What changes as jobs wait, or is wording that a later release may improve.
_PASSING = {
    "reason",
    "reason_code",
    "message",
    "seconds_left",
    "next",
    "findings",
    "usage_core_hours",
}


def settings(pool):
    return f"NUM_CPUS = 2\nEXECUTE = {pool.root}/execute\n"


def kept_results(pool):
    """Where an agent with this state folder keeps large results that it has yet to send."""
    state = pool.root / f"{MACHINE}.state"
    credential = json.loads((state / "identity.json").read_text())["credential"]
    name = hashlib.sha256(f"{state}{credential}".encode()).hexdigest()[:12]
    return pool.root / "execute" / f"roost-{name}" / "private" / "results"


def unpack(release, pool):
    """On SQLite it is the data folder itself, and on PostgreSQL the backup of it."""
    with tarfile.open(release / ARCHIVE) as archive:
        archive.extractall(pool.root, filter="data")
    kept_results(pool).parent.mkdir(parents=True)
    (pool.root / "results").rename(kept_results(pool))
    if pool.database.url:
        pool.data.rename(pool.root / "embedded")
        pool.manage("restore", pool.root / "backups")
    secrets = json.loads((pool.root / "secrets.json").read_text())
    pool.token, pool.join_token = secrets["token"], "ignored once enrolled"
    return secrets


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in _PASSING:
                yield from leaves(member, f"{path}/{key}")
    else:
        yield path, value


def answers(pool, routes):
    return {route: dict(leaves(pool.get(route))) for route in routes}


def resume(pool):
    """The stored agent comes back, and now takes the jobs that were left waiting."""
    pool.add_agent(MACHINE, f"{settings(pool)}Later = true\nSTARTD_ATTRS = Later")
    pool.wait_until(
        lambda: not any(row["idle"] + row["running"] for row in pool.get("batches/")["results"]),
        "the jobs that were left",
    )


def results(pool):
    """The hash of each file in each batch's zip."""
    found = {}
    for row in pool.get("batches/")["results"]:
        answer = pool.request("GET", f"/api/v1/batches/{row['batch']}/zip/")
        if answer.ok:
            with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
                for name in archive.namelist():
                    found[f"{row['name']}/{name}"] = hashlib.sha256(archive.read(name)).hexdigest()
    return found
