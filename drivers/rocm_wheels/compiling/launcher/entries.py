"""Entries that hold only while their facts do, in a store that knows nothing but names and bytes.

Where the entry under a name does not hold, the search goes on under a name that is made from the present values of
its facts. So no entry is ever replaced, and machines can share them in any order.
"""

import json
from typing import Any, NamedTuple, Protocol

from rocm_wheels.compiling.launcher.facts import Facts, Present
from rocm_wheels.compiling.launcher.key import digest_of

_MOST_STEPS = 8


class Store(Protocol):
    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, content: bytes) -> None: ...


class Entry(NamedTuple):
    facts: Facts
    details: dict[str, Any]
    content: bytes


class Search(NamedTuple):
    entry: Entry | None
    # The name under which the next search would reach a new entry, or empty.
    vacancy: str


def search(store: Store, name: str, present: Present) -> Search:
    for _ in range(_MOST_STEPS):
        if (stored := store.get(name)) is None:
            return Search(None, name)
        head, _, content = stored.partition(b"\n")
        facts, details = json.loads(head)
        if present.holds(facts):
            return Search(Entry(facts, details, content), "")
        name = digest_of(name, [present[each] for each in facts])
    return Search(None, "")


def fill(store: Store, vacancy: str, entry: Entry) -> None:
    if vacancy:
        store.put(vacancy, b"%b\n%b" % (json.dumps([entry.facts, entry.details]).encode(), entry.content))
