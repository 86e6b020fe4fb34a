"""A real S3 server on loopback: seaweedfs, with nginx in front as its website."""

import contextlib
import json
import os
import random
import socket
import subprocess
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from tests.support.servers import nginx_cache, wait_until

BUCKET = "wheels"
# Anyone may write to this one, so a relay can change the requests for it.
OPEN_BUCKET = "open"
SECRET = "s3-password"

_IDENTITIES = [
    {"name": "publisher", "credentials": [{"accessKey": "publisher", "secretKey": SECRET}], "actions": ["Admin"]},
    {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": SECRET}], "actions": ["Read", "List"]},
    {"name": "anonymous", "actions": ["Read", f"Write:{OPEN_BUCKET}", f"List:{OPEN_BUCKET}"]},
]
_SERVICES = ("master", "volume", "filer", "s3")
# Below those that the kernel gives out, so no other test takes one while the server starts.
_PORTS = range(12000, 30000)


@dataclass
class S3:
    endpoint: str
    # What boto3 needs to reach this server and nothing else.
    environment: dict
    website: str = ""
    bucket: str = BUCKET

    @property
    def url(self):
        return f"{self.endpoint}/{self.bucket}"

    def client(self):
        import boto3  # noqa: PLC0415

        keys = {"aws_access_key_id": "publisher", "aws_secret_access_key": SECRET}
        return boto3.Session(**keys, region_name="us-east-1").client("s3", endpoint_url=self.endpoint)


def _free_ports():
    for port in random.SystemRandom().sample(_PORTS, len(_PORTS)):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            probe.close()
            yield port


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False


def _environment(endpoint):
    return {
        "AWS_ACCESS_KEY_ID": "publisher",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextlib.contextmanager
def s3_server(folder):
    (folder / "data").mkdir(parents=True)
    (folder / "identities.json").write_text(json.dumps({"identities": _IDENTITIES}))
    free = _free_ports()
    ports = {f"{service}.{kind}": next(free) for service in _SERVICES for kind in ("port", "port.grpc")}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    s3 = S3(endpoint, _environment(endpoint))
    website = f"location /{BUCKET}/ {{ rewrite /$ ${{uri}}index.html break; proxy_pass {endpoint}; }}"
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as sockets, (folder / "log").open("w") as log:
        command = [os.environ["SEAWEEDFS"], "-logtostderr", "server", "-s3", "-ip=127.0.0.1", "-dir=data"]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=identities.json"]
        command += ["-master.electionTimeout=100ms", "-master.peers=none"]
        command += ["-master.volumeSizeLimitMB=1000", "-volume.max=100", "-volume.minFreeSpace=0"]
        command += [f"-{name}.localSocket={sockets}/{name}" for name in ("filer", "s3")]
        command += [f"-{name}={port}" for name, port in ports.items()]
        environment = {"HOME": str(folder), "TMPDIR": sockets, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server:
            try:
                wait_until(lambda: server.poll() is not None or _answers(f"{endpoint}/status"))
                assert server.poll() is None, (folder / "log").read_text()
                for bucket in (BUCKET, OPEN_BUCKET):
                    s3.client().create_bucket(Bucket=bucket)
                with nginx_cache(folder / "nginx", website) as nginx:
                    s3.website = f"{nginx.url}/{BUCKET}"
                    yield s3
            finally:
                server.kill()
                # No flag moves these.
                for service in _SERVICES:
                    Path(f"/tmp/seaweedfs-{service}-grpc-{ports[f'{service}.port.grpc']}.sock").unlink(missing_ok=True)
