"""Caches a split compile as a whole too, since looking up its passes and joining them costs several single hits.

Such an entry has the facts of all its passes. It stays on this machine, since other machines and GPU lists share
the passes.
"""

import os
from collections.abc import Sequence

from rocm_wheels.compiling.launcher import facts
from rocm_wheels.compiling.launcher.arguments import dependency_file, object_of
from rocm_wheels.compiling.launcher.cached import CachedCompile, Hit, write_hit
from rocm_wheels.compiling.launcher.entries import Entry, fill, search
from rocm_wheels.compiling.launcher.facts import Facts, Present
from rocm_wheels.compiling.launcher.key import digest_of
from rocm_wheels.compiling.launcher.settings import SHORTCUTS, Settings
from rocm_wheels.compiling.launcher.split import Split
from rocm_wheels.compiling.launcher.stores import Ccache, remote_settings

_READ_WHILE_JOINING = ("CCC_", "COMPRESSED_BUNDLE_", "LLD_", "OFFLOAD_BUNDLER_")
# Raise this when join.py makes another object from the same passes.
_VERSION = 1


def are_joined_objects_cached() -> bool:
    """A machine that uploads its hits must look the passes up."""
    return "CCACHE_RESHARE" not in remote_settings()


class JoinedCompile:
    def __init__(self, settings: Settings, arguments: list[str], split: Split, passes: Sequence[CachedCompile]) -> None:
        self._store, self._arguments = Ccache(settings, SHORTCUTS, is_shared=False), arguments
        variables = {name: os.environ[name] for name in os.environ if name.startswith(_READ_WHILE_JOINING)}
        self._first_pass = passes[0]
        names = [one.shortcut_name() for one in passes]
        self._name = digest_of("joined", _VERSION, names, split.bundler_options, variables)

    def serve(self, present: Present) -> bool:
        if not are_joined_objects_cached() or not (entry := search(self._store, self._name, present).entry):
            return False
        self._first_pass.write_named_header()
        hit = Hit(entry, os.fsencode(entry.details["dependencies"]), {})
        return write_hit(hit, object_of(self._arguments), dependency_file(self._arguments))

    def keep(self, hits: Sequence[Hit], present: Present) -> None:
        """Call this when the object has just been joined from these passes."""
        known: Facts = {}
        for hit in hits:
            known |= hit.facts | hit.result.facts
        # The entry's name and its variables stand for the passes' commands.
        known.pop(facts.COMMAND, None)
        details = {stream: "".join(hit.result.details[stream] for hit in hits) for stream in ("stdout", "stderr")}
        details["dependencies"] = os.fsdecode(b"".join(hit.dependencies for hit in hits))
        with open(object_of(self._arguments), "rb") as file:
            fill(self._store, search(self._store, self._name, present).vacancy, Entry(known, details, file.read()))
