"""A site on S3, or on any server that speaks its protocol and honours conditional writes."""

import contextlib
import importlib
import os
import shutil
import urllib.parse
from collections.abc import Iterator
from typing import IO, Any

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.web import shown
from rocm_wheels.release.publishing.store import Readable, Stored

_PROBE = "files/probe"
_FOLDER_PROBE = "files/folder-probe/"
# Some servers keep the content of a key that ends in a slash only if it is small, so the probe is not small.
_PROBE_CONTENT = b"rocm-wheels tests with this object what the server can do.\n" * 64
_ABSENT = ("404", "NoSuchKey")
_CONFLICT = "ConditionalRequestConflict"
_LOST_RACE = ("PreconditionFailed", _CONFLICT, "NoSuchKey")
_TRIES_IN_A_CONFLICT = 20
_TYPES = {
    "/": "text/html; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    "/index.json": "application/vnd.pypi.simple.v1+json",
    ".json": "application/json",
}
_DENIED = "Use credentials that allow s3:GetObject, s3:PutObject and s3:ListBucket there, and s3:DeleteObject to prune."
_ADVICE = {
    "403": _DENIED,
    "AccessDenied": _DENIED,
    "NoCredentialsError": "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    "NoSuchBucket": "Create the bucket, or correct its name.",
}
_ANY_ADVICE = "Check the URL, the credentials, AWS_REGION and AWS_ENDPOINT_URL, and run this again."


class S3Store:
    def __init__(self, bucket: str, prefix: str) -> None:
        """`prefix` is empty, or ends with a slash."""
        self._bucket = bucket
        self._prefix = prefix
        self.name = f"s3://{bucket}/{prefix}".removesuffix("/")
        self.has_folder_keys = self.serves_folders = False
        try:
            boto3 = importlib.import_module("boto3")
        except ImportError as error:
            raise UserError(f"{self.name} needs boto3. Install it with `pip install boto3`.") from error
        self._errors = importlib.import_module("botocore.exceptions")
        self._failures = (self._errors.BotoCoreError, self._errors.ClientError, boto3.exceptions.Boto3Error)
        try:
            with self._explaining("reach", ""):
                # boto3 itself reads only AWS_DEFAULT_REGION.
                session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
                self._client = _client_of(session, None)
                if (region := self._region_of_bucket()) != self._client.meta.region_name:
                    self._client = _client_of(session, region)
        except ValueError as error:
            raise UserError(f"cannot reach {self.name}: {shown(str(error))}. {_ANY_ADVICE}") from error
        path = urllib.parse.quote(f"{bucket}/{prefix}".removesuffix("/"))
        self.url = f"{shown(self._client.meta.endpoint_url).removesuffix('/')}/{path}"

    def _region_of_bucket(self) -> str:
        """Amazon reports the region even when it denies access. It is needed for the URL that users are given."""
        try:
            answer = self._client.head_bucket(Bucket=self._bucket)
        except self._errors.ClientError as error:
            answer = error.response
        headers = answer.get("ResponseMetadata", {}).get("HTTPHeaders", {})
        return str(headers.get("x-amz-bucket-region") or self._client.meta.region_name)

    def prepare(self) -> None:
        """Checks that the server honours conditional writes, without which concurrent publishers lose work."""
        self.replace(_PROBE, _PROBE_CONTENT, None)
        if any(self.replace(_PROBE, _PROBE_CONTENT, old) for old in (None, Stored(b"", f'"{"0" * 32}"'))):
            raise UserError(
                f"the server of {self.name} ignores If-Match or If-None-Match, so publishers could undo each other's "
                "work. Publish to a folder, and copy that to the bucket."
            )
        self.has_folder_keys = self.serves_folders = self._keeps_folder_keys()

    def _keeps_folder_keys(self) -> bool:
        """Tells whether a key can end in a slash. Amazon's S3 allows it, so pip can get NAME/ without a website."""
        key = self._prefix + _FOLDER_PROBE
        with self._explaining("write", _FOLDER_PROBE):
            self._offer_folder_probe(_TRIES_IN_A_CONFLICT)
            listed = self._client.list_objects_v2(Bucket=self._bucket, Prefix=key).get("Contents", [])
        return any((it["Key"], it["Size"]) == (key, len(_PROBE_CONTENT)) for it in listed)

    def _offer_folder_probe(self, tries: int) -> None:
        """Tries to write the probe. A refusal is ignored, but an outage or a lasting write conflict is raised."""
        try:
            self._client.put_object(**self._at(_FOLDER_PROBE), Body=_PROBE_CONTENT, IfNoneMatch="*")
        except self._errors.ClientError as error:
            is_conflict = error.response.get("Error", {}).get("Code") == _CONFLICT
            if is_conflict and tries > 1:
                self._offer_folder_probe(tries - 1)
            elif is_conflict or error.response["ResponseMetadata"]["HTTPStatusCode"] in (500, 502, 503, 504):
                raise

    def read(self, key: str) -> Stored | None:
        with self._explaining("read", key, expected=_ABSENT):
            answer = self._client.get_object(**self._at(key))
            return Stored(answer["Body"].read(), answer["ETag"])
        return None

    def replace(self, key: str, content: bytes, old: Stored | None) -> bool:
        condition = {"IfMatch": old.tag} if old else {"IfNoneMatch": "*"}
        kind = next((kind for ending, kind in _TYPES.items() if key.endswith(ending)), "text/plain")
        with self._explaining("write", key, expected=_LOST_RACE):
            self._client.put_object(
                **self._at(key), **condition, Body=content, ContentType=kind, CacheControl="no-cache"
            )
            return True
        return False

    def holds(self, key: str, size: int, sha256: str) -> bool | None:
        with self._explaining("read", key, expected=_ABSENT):
            answer = self._client.head_object(**self._at(key))
            # A copy of the bucket may lack the metadata.
            stated = {name.lower(): value for name, value in answer["Metadata"].items()}.get("sha256", sha256)
            return (answer["ContentLength"], stated) == (size, sha256)
        return None

    def upload(self, key: str, content: Readable, sha256: str) -> None:
        headers = {
            "CacheControl": "max-age=31536000, immutable",
            "ContentType": "application/octet-stream",
            "Metadata": {"sha256": sha256},
        }
        with self._explaining("write", key):
            self._client.upload_fileobj(content, **self._at(key), ExtraArgs=headers)

    def download(self, key: str, file: IO[bytes]) -> None:
        with self._explaining("read", key):
            shutil.copyfileobj(self._client.get_object(**self._at(key))["Body"], file)

    def delete(self, key: str) -> None:
        with self._explaining("delete", key, expected=_ABSENT):
            self._client.delete_object(**self._at(key))

    def _at(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    @contextlib.contextmanager
    def _explaining(self, verb: str, key: str, expected: tuple[str, ...] = ()) -> Iterator[None]:
        """Turns boto3's errors into UserError. An error whose code is `expected` silently ends the block."""
        try:
            yield
        except self._failures as error:
            is_answer = isinstance(error, self._errors.ClientError)
            code = error.response.get("Error", {}).get("Code") if is_answer else type(error).__name__
            if code not in expected:
                reason = printable(shown(str(error))).removesuffix(".")
                advice = _ADVICE.get(code, _ANY_ADVICE)
                raise UserError(f"cannot {verb} {self.name}/{key}: {reason}. {advice}") from error


def _client_of(session: Any, region: str | None) -> Any:
    """Some servers, such as Cloudflare's R2, are reported to refuse the checksums that boto3 adds by default."""
    checksums = dict.fromkeys(("request_checksum_calculation", "response_checksum_validation"), "when_required")
    return session.client("s3", region, config=importlib.import_module("botocore.config").Config(**checksums))
