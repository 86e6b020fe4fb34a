"""Keeps what servers answered in the cache folder, so that a build can be repeated with no network."""

import hashlib
from pathlib import Path
from typing import TypeVar

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_json, to_json

Answer = TypeVar("Answer")


def recall(kind: type[Answer], question: object, host: Host) -> Answer | None:
    try:
        return read_json(kind, _file(question, host))
    except (FileNotFoundError, UserError):
        # Another release of this program may have written other fields.
        return None


def remember(answer: Answer, question: object, host: Host) -> Answer:
    write_atomically(_file(question, host), to_json(answer))
    return answer


def _file(question: object, host: Host) -> Path:
    use(file := host.cache / "answers" / hashlib.sha256(repr(question).encode()).hexdigest())
    return file
