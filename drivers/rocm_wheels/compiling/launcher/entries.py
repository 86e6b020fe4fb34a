"""Stores cache entries that are valid only while their facts (see facts.py) hold, in a plain key-value store.

If the entry under a name is not valid here, the search continues under a new name, made from the current values of that
entry's facts. So no entry is ever replaced, and machines can share entries in any order.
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
    # After a miss, the name to store a new entry under so that the next search finds it. Empty if there is none.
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
