"""Makes Python list folders in the order of their names. Every Python of a build loads it, as sitecustomize.

Each file system has an order of its own. Through an unsorted glob() or os.walk() in a build script,
that would decide the order of a link, or of generated code.
"""

import os
from typing import Any

_listdir, _scandir = os.listdir, os.scandir


def listdir(path: Any = None) -> list[Any]:
    return sorted(_listdir(path))


class Scandir:
    def __init__(self, path: Any = None) -> None:
        with _scandir(path) as entries:
            self._entries = iter(sorted(entries, key=lambda entry: entry.name))

    def __iter__(self) -> "Scandir":
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> "Scandir":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter([])


if __name__ == "sitecustomize":
    # A built-in function that is kept in a class does not become a method, and neither may this one.
    vars(os).update(listdir=staticmethod(listdir), scandir=Scandir)
    os.supports_fd.update([os.listdir, os.scandir])
