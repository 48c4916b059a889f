"""Reads the ROOST_S3_* variables. It needs neither Django nor the extra `production`."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec

from portal import environment
from portal.refusals import Refusal


@dataclass(frozen=True)
class Bucket:
    name: str
    prefix: str = ""
    endpoint: str | None = None  # None: Amazon's
    region: str = "us-east-1"
    access_key: str | None = None  # None: wherever boto3 looks, such as the host's role
    secret_key: str | None = field(default=None, repr=False)


def from_environment() -> Bucket | None:
    name, prefix, region, access_key, secret_key = (
        os.environ.get(f"ROOST_S3_{part}", "").strip()
        for part in ("BUCKET", "PREFIX", "REGION", "ACCESS_KEY", "SECRET_KEY")
    )
    endpoint = environment.read(
        "ROOST_S3_ENDPOINT",
        "",
        environment.origin,
        "an address with no path: https://s3.example.org",
    )
    if not name:
        if endpoint or access_key:
            raise Refusal("Set ROOST_S3_BUCKET too, or unset the other ROOST_S3_ variables.")
        return None
    if "/" in name or ":" in name:
        raise Refusal("ROOST_S3_BUCKET must be a bucket's name. A path goes in ROOST_S3_PREFIX.")
    if bool(access_key) != bool(secret_key):
        raise Refusal("Set both ROOST_S3_ACCESS_KEY and ROOST_S3_SECRET_KEY, or neither.")
    if not find_spec("storages"):
        raise Refusal('ROOST_S3_BUCKET needs an extra: pip install "roost[production]".')
    return Bucket(
        name,
        prefix.strip("/"),
        endpoint or None,
        region or Bucket.region,
        access_key or None,
        secret_key or None,
    )
