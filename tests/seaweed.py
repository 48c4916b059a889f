"""A real S3 server on loopback: SeaweedFS."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests import programs

BUCKET, KEY, SECRET = "roost", "roost-tests", "only-for-tests"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


class Seaweed:
    """`with Seaweed(folder) as s3:` has the bucket made. `s3.environment` points a portal at it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._program = programs.require(
            "weed", str(Path.home() / ".cache/roost/seaweedfs/bin/weed")
        )
        with ExitStack() as stack:
            taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
            self._ports = dict(zip(_PORTS, (each.getsockname()[1] for each in taken), strict=True))
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.environment = {
            "ROOST_S3_BUCKET": BUCKET,
            "ROOST_S3_ENDPOINT": self.endpoint,
            "ROOST_S3_ACCESS_KEY": KEY,
            "ROOST_S3_SECRET_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "roost", "credentials": credentials, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(self._program, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *(f"-{name}={port}" for name, port in self._ports.items()),
            *("-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json"),
            *("-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0"),
            *("-master.electionTimeout=1s", "-s3.localSocket=s3.sock", "-filer.localSocket=f.sock"),
        ]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, env={"PATH": os.defpath}
            )
        try:
            self._wait_until_it_stores()
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        return boto3.Session(KEY, SECRET, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.endpoint,
            config=Config(proxies={}, retries={"total_max_attempts": 1}, defaults_mode="legacy"),
        )

    def _wait_until_it_stores(self):
        deadline = time.monotonic() + 180
        with closing(self.client()) as client:
            while True:
                try:
                    if not client.list_buckets()["Buckets"]:
                        client.create_bucket(Bucket=BUCKET)
                    client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(100_000))
                    client.delete_object(Bucket=BUCKET, Key="ready")
                    return
                except (BotoCoreError, ClientError):
                    log = (self.folder / "log").read_text()[-3000:]
                    assert self.process.poll() is None, log
                    assert time.monotonic() < deadline, log
                    time.sleep(0.1)
