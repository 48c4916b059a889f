"""Blobs in an S3 bucket, under blobs/ab/abcdef...; chunks that have arrived, under incoming/.

django-storages makes the connection. Its files are not used: one that is read is first fetched
whole, and one that is written cannot be called off when its hash turns out wrong.
"""

import base64
import hashlib
import io
import logging
import math
import posixpath
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from portal.storage.s3_settings import Bucket
from portal.storage.store import SHA256, Unavailable, spool

log = logging.getLogger(__name__)

MAX_PARTS = 10_000  # S3's limit; each but the last has 5 MiB to 5 GiB
PART_BYTES = 32 * 2**20
LINK_SECONDS = 3600  # S3 looks at it only when a download begins
_BUFFER_BYTES = 256 * 2**10
_READ_TRIES = 3
_FILES_AT_ONCE = 8
_FAULTS = (BotoCoreError, ClientError, HTTPError)


def part_bytes(size: int) -> int:
    return max(PART_BYTES, math.ceil(size / MAX_PARTS))


class S3Store:
    def __init__(self, bucket: Bucket) -> None:
        config = Config(
            signature_version="s3v4",
            s3={"addressing_style": "path" if bucket.endpoint else "virtual"},
            connect_timeout=5,
            read_timeout=60,
            retries={"mode": "standard", "total_max_attempts": 3},  # covers 500 and SlowDown
            max_pool_connections=64,
            # Many stores other than Amazon's refuse the newer checksums. Content-MD5 is sent.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        storage = S3Storage(
            bucket_name=bucket.name,
            endpoint_url=bucket.endpoint,
            region_name=bucket.region,
            access_key=bucket.access_key,
            secret_key=bucket.secret_key,
            client_config=config,
        )
        self._bucket, self._prefix = bucket.name, bucket.prefix
        with _reporting():
            # One client for all threads: the storage would spend 0.1 s on a session for each.
            self.client = storage.connection.meta.client

    # The Store

    def adopt(self, files: Mapping[str, Path]) -> None:
        def take(sha256: str) -> None:
            with files[sha256].open("rb") as file:
                self.put(sha256, file, files[sha256].stat().st_size)

        with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
            for _ in threads.map(take, files):
                pass
        for file in files.values():
            file.unlink()

    def open(self, sha256: str) -> BinaryIO:
        return self.open_object(_name(sha256))

    def exists(self, sha256: str) -> bool:
        return self._size(_name(sha256)) is not None

    def list(self) -> Iterator[tuple[str, int]]:
        for name, size in self.objects("blobs/"):
            if SHA256.fullmatch(sha256 := posixpath.basename(name)):
                yield sha256, size

    def delete(self, sha256: str) -> None:
        self.delete_object(_name(sha256))

    def tidy(self, sha256: str) -> None:
        at = self.at(_name(sha256))
        with _reporting():
            begun = self.client.list_multipart_uploads(Bucket=self._bucket, Prefix=at["Key"])
            for upload in begun.get("Uploads", ()):
                self.client.abort_multipart_upload(**at, UploadId=upload["UploadId"])

    # Objects

    def at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": posixpath.join(self._prefix, name)}

    def link(self, sha256: str) -> str:
        with _reporting():
            at = self.at(_name(sha256))
            return str(self.client.generate_presigned_url("get_object", at, LINK_SECONDS))

    def put(self, sha256: str, source: IO[bytes], size: int) -> None:
        """If reading `source` raises, even at its last byte, the bucket stays as it was."""
        if size <= PART_BYTES:
            self.put_object(_name(sha256), source, size)
            return
        at, step = self.at(_name(sha256)), part_bytes(size)
        with _reporting():
            at["UploadId"] = self.client.create_multipart_upload(**at)["UploadId"]
            try:
                parts = []
                for number, start in enumerate(range(0, size, step), 1):
                    with _body(source, min(step, size - start)) as body:
                        tag = self.client.upload_part(**at, **body, PartNumber=number)["ETag"]
                    parts.append({"PartNumber": number, "ETag": tag})
                # This may answer 200 with an error inside, which botocore raises.
                self.client.complete_multipart_upload(**at, MultipartUpload={"Parts": parts})
            except BaseException:
                with suppress(*_FAULTS):  # left to `tidy`
                    self.client.abort_multipart_upload(**at)
                raise

    def put_object(self, name: str, source: IO[bytes], size: int) -> None:
        with _reporting(), _body(source, size) as body:
            self.client.put_object(**self.at(name), **body)

    def open_object(self, name: str) -> BinaryIO:
        if (size := self._size(name)) is None:
            raise FileNotFoundError(name)
        return cast(BinaryIO, io.BufferedReader(_Reader(self, name, size), _BUFFER_BYTES))

    def objects(self, directory: str) -> Iterator[tuple[str, int]]:
        start = self.at(directory)["Key"]
        with _reporting():
            pages = self.client.get_paginator("list_objects_v2")  # 1,000 to a page
            for page in pages.paginate(Bucket=self._bucket, Prefix=start):
                for found in page.get("Contents", ()):
                    yield directory + found["Key"].removeprefix(start), found["Size"]

    def delete_object(self, name: str) -> None:
        with _reporting():
            self.client.delete_object(**self.at(name))

    def _size(self, name: str) -> int | None:
        with _reporting():
            try:
                return int(self.client.head_object(**self.at(name))["ContentLength"])
            except ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                    raise
            # An answer to HEAD has no body, so a wrong bucket looks like a missing object.
            self.client.list_objects_v2(Bucket=self._bucket, Prefix=self.at(name)["Key"], MaxKeys=1)
        return None


connected = cache(S3Store)


class _Reader(io.RawIOBase):
    """Streams from its position on, and asks again after a seek or a broken connection."""

    def __init__(self, store: S3Store, name: str, size: int) -> None:
        self._store, self._name, self._size = store, name, size
        self._position = 0
        self._body: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._position, self._size)[whence]
        if target < 0:
            raise OSError("A seek before the start of the file.")
        if target != self._position:
            self._hang_up()
            self._position = target
        return target

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:  # S3 refuses such a range
            return 0
        with _reporting():
            data = self._read(len(buffer), _READ_TRIES)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read(self, length: int, tries: int) -> bytes:
        client = self._store.client
        if self._body is None:
            try:
                at = self._store.at(self._name)
                self._body = client.get_object(**at, Range=f"bytes={self._position}-")["Body"]
            except client.exceptions.NoSuchKey:
                raise FileNotFoundError(self._name) from None
        try:
            return bytes(self._body.read(length))
        except _FAULTS:
            self._hang_up()
            if tries == 1:
                raise
        return self._read(length, tries - 1)

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None

    def close(self) -> None:
        self._hang_up()
        super().close()


def _name(sha256: str) -> str:
    return f"blobs/{sha256[:2]}/{sha256}"


@contextmanager
def _body(source: IO[bytes], length: int) -> Iterator[dict[str, Any]]:
    """A request's body must be read again for each try, so it waits on the disk."""
    digest = hashlib.md5(usedforsecurity=False)
    with spool() as copy:
        while left := length - copy.tell():
            if not (chunk := source.read(min(left, _BUFFER_BYTES))):
                raise EOFError("It is shorter than its stated size.")
            digest.update(chunk)
            copy.write(chunk)
        copy.seek(0)
        checksum = base64.b64encode(digest.digest()).decode()
        yield {"Body": copy, "ContentLength": length, "ContentMD5": checksum}


@contextmanager
def _reporting() -> Iterator[None]:
    """Even AccessDenied is worth a retry: a machine keeps its result meanwhile."""
    try:
        yield
    except _FAULTS as error:
        log.warning("S3 failed: %s", error)
        if isinstance(error, ClientError):
            raise Unavailable(f"S3 answered {error.response['Error'].get('Code')}") from error
        raise Unavailable(f"S3: {type(error).__name__}") from error
