"""What still needs a folder, a holding or a blob. Every kind of reference is listed here.

Each `drop` first looks without a lock, and then again while no reference can be made.
"""

from collections.abc import Collection, Iterator, Sequence

from django.db import connection
from django.db.models import Exists, ForeignObjectRel, Model, OuterRef, Q, QuerySet

from portal.db import write
from portal.jobs.models import PROC_BITS
from portal.leavers.models import HandOver
from portal.storage import blobs, bulk, clock, locks, uploads, usage
from portal.storage.models import Fingerprint, Folder, FolderEntry, Holding

CHUNK = 500
GRACE_SECONDS = uploads.KEEP_DAYS * clock.DAY


def _naming(blob: str) -> list[str]:
    """Rows of results that name a blob. CROSS JOIN makes SQLite start from the hash's index."""
    return [
        "jobs_output o CROSS JOIN jobs_attempt a {}"
        f" WHERE o.sha256 = {blob} AND o.sha256 > '' AND a.id = o.attempt_id",
        *(
            f"jobs_attempt a {{}} WHERE a.{log}_sha256 = {blob} AND a.{log}_sha256 > ''"
            for log in ("stdout", "stderr")
        ),
    ]


def _none_of(sources: Sequence[str]) -> str:
    return " AND ".join(f"NOT EXISTS (SELECT 1 FROM {source})" for source in sources)


_OWN = [
    "storage_folderentry e CROSS JOIN storage_folder f"
    " WHERE e.blob_id = h.blob_id AND f.id = e.folder_id AND f.owner_id = %s",
    *(
        source.format("CROSS JOIN jobs_batch b")
        + f" AND b.id = a.job_id >> {PROC_BITS} AND b.owner_id = %s"
        for source in _naming("h.blob_id")
    ),
]
_LOOSE_BYTES = (
    "SELECT SUM((SELECT size FROM storage_blob WHERE sha256 = h.blob_id)) FROM storage_holding h"
    f" WHERE holder = %s AND wanted >= {clock.SQL} - {GRACE_SECONDS} AND {_none_of(_OWN)}"
)
_UNUSED_HOLDINGS = (
    "SELECT blob_id FROM storage_holding h WHERE holder = %s"
    f" AND (wanted IS NULL OR wanted < {clock.SQL} - {GRACE_SECONDS})"
    f" AND {_none_of(_OWN)} AND blob_id IN"
)
_ANYONES = [
    "storage_holding WHERE blob_id = x.sha256",
    "storage_folderentry WHERE blob_id = x.sha256",
    "storage_transit WHERE sha256 = x.sha256",
    *(source.format("") for source in _naming("x.sha256")),
]
_UNUSED_BLOBS = (
    f"SELECT sha256, data IS NULL FROM storage_blob x WHERE {_none_of(_ANYONES)} AND sha256 IN"
)


def relations_to(model: type[Model]) -> list[ForeignObjectRel]:
    fields = model._meta.get_fields(include_hidden=True)
    return [field for field in fields if isinstance(field, ForeignObjectRel)]


def naming(relation: ForeignObjectRel, key: object) -> QuerySet[Model]:
    rows: QuerySet[Model] = relation.field.model._base_manager.all()
    return rows.filter(**{relation.field.attname: key})


def unnamed(folders: QuerySet[Folder]) -> QuerySet[Folder]:
    """No step, fix or template has them, nor whatever else has a foreign key to folders."""
    for relation in relations_to(Folder):
        if relation.related_model is not FolderEntry:
            folders = folders.exclude(Exists(naming(relation, OuterRef("pk"))))
    return folders


def loose_bytes(user: int) -> int:
    """Of what was lately uploaded, offered again or inherited, the part that nothing names."""
    with connection.cursor() as cursor:
        cursor.execute(_LOOSE_BYTES, [blobs.user_holder(user), *[user] * len(_OWN)])
        return int(cursor.fetchone()[0] or 0)


def drop_folders(ids: Collection[str]) -> Iterator[tuple[int, list[str]]]:
    """Yields, chunk by chunk, an owner and the blobs that one of their folders has let go."""
    unwanted = Q(wanted=None) | Q(wanted__lt=clock.now() - GRACE_SECONDS)
    unused = unnamed(Folder.objects.filter(unwanted, pk__in=ids))
    for key, owner in list(unused.values_list("pk", "owner")):
        with locks.excluding_referrers():
            if not unused.filter(pk=key).update(complete=False, digest=""):
                continue
        entries = FolderEntry.objects.filter(folder=key).order_by("pk")
        while some := dict(entries.values_list("pk", "blob")[:CHUNK]):
            with write():
                FolderEntry.objects.filter(pk__in=some).delete()
            yield owner, [sha256 for sha256 in some.values() if sha256]
        with write():
            Folder.objects.filter(pk=key).delete()
        yield owner, []


def drop_holdings(user: int, sha256s: Collection[str]) -> None:
    """Those of these that none of the user's folders and results names."""
    holder = blobs.user_holder(user)

    def unused(among: Collection[str]) -> list[str]:
        found = bulk.select_in(_UNUSED_HOLDINGS, list(among), holder, *[user] * len(_OWN))
        return [sha256 for (sha256,) in found]

    for some in bulk.slices(unused(set(sha256s)), CHUNK):
        with locks.excluding_referrers():
            # A leaver's holdings move before the batches that need them.
            if not HandOver.objects.filter(Q(leaver=user) | Q(successor=user)).exists():
                release(holder, unused(some))


def release(holder: str, sha256s: Collection[str]) -> None:
    usage.release(Holding.objects.filter(holder=holder, blob__in=sha256s))
    Fingerprint.objects.filter(holder=holder, blob__in=sha256s).delete()


def drop_blobs(sha256s: Collection[str]) -> None:
    """Those of these that nobody needs. Their files are left to `collector`, as leaving."""
    unused = [sha256 for sha256, _ in bulk.select_in(_UNUSED_BLOBS, list(set(sha256s)))]
    for some in bulk.slices(unused, CHUNK):
        with locks.excluding_referrers():
            is_file = dict(bulk.select_in(_UNUSED_BLOBS, some))
            for rows in (
                "storage_damage WHERE blob_id",
                "storage_fingerprint WHERE blob_id",
                "jobs_output WHERE sha256 > '' AND sha256",  # reported after its batch had gone
                "storage_blob WHERE sha256",
            ):
                bulk.change_in(f"DELETE FROM {rows} IN", list(is_file))
            leaving = [("", sha256, True, 0) for sha256 in is_file if is_file[sha256]]
            bulk.insert("storage_transit (token, sha256, leaving, since)", leaving)
