"""Opens the store for a site as the user typed it: a folder, a file: URL or an s3: URL."""

import os
import re
import urllib.parse
import urllib.request
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.publishing.folder import FolderStore
from rocm_wheels.release.publishing.s3 import S3Store
from rocm_wheels.release.publishing.store import Store

# A scheme needs at least two letters, since C: is a Windows drive.
_URL = re.compile(r"(s3|https?|file(?=:/)|[a-z][a-z0-9+.-]+(?=://)):(.*)", re.I | re.S)
_ON_THIS_MACHINE = re.compile(r"/(?!/)|//(localhost)?/")
_BUCKET = re.compile(r"[\w.-]+", re.ASCII)


def open_store(place: str, option: str) -> Store:
    if not place.strip():
        raise UserError(f"{option} is empty. Name a folder, or s3://BUCKET/PREFIX.")
    if not (url := _URL.fullmatch(place.strip())):
        return FolderStore(Path(os.path.expanduser(place)))
    scheme = url[1].lower()
    if scheme == "file":
        if not _ON_THIS_MACHINE.match(url[2]):
            raise UserError(f"{option} names no folder of this machine. Write file:///FOLDER, or only the folder.")
        return FolderStore(Path(urllib.request.url2pathname(urllib.parse.urlsplit(url[0]).path)))
    if scheme != "s3":
        raise UserError(
            f"{option} takes a folder or s3://BUCKET/PREFIX, and got a {scheme}: URL. "
            "For an S3 server other than Amazon's, put its address in AWS_ENDPOINT_URL."
        )
    bucket, *folders = list(filter(None, url[2].split("/"))) or [""]
    if not url[2].startswith("//") or url[2].startswith("///") or not _BUCKET.fullmatch(bucket):
        # Do not repeat the URL in the message, since it may hold an access key.
        raise UserError(f"{option} names no bucket. Write s3://BUCKET/PREFIX, with no login and no port.")
    if any(it in (".", "..") or "\\" in it or not it.isprintable() for it in folders):
        raise UserError(f"{option}: no URL can reach the prefix '{printable('/'.join(folders))}'. Use plain names.")
    return S3Store(bucket, "".join(f"{folder}/" for folder in folders))
