"""Writes the `bazel` that a project's scripts are given, and the rc file that keeps it hermetic."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.building.jax.inner_bazel.install import install_base, version_of
from rocm_wheels.building.jax.inner_bazel.mirror import MIRROR
from rocm_wheels.building.jax.inner_bazel.session import SESSION
from rocm_wheels.sandbox import layout

PREFIX = "/bazel"
BAZEL = f"{SESSION}/bazel"
OUTPUT_BASE = f"{layout.WORK}/bazel-output"

# These make rules_python take its packages from the mirror. If a project names an index of its own, pip cannot reach it
# and falls back on the extra index, which is the mirror too.
PIP_ENVIRONMENT = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_EXTRA_INDEX_URL": f"{MIRROR}/pip/",
    "PIP_INDEX_URL": f"{MIRROR}/pip/",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_RETRIES": "0",
    # While a lock is made, the mirror answers only once it has the whole file.
    "PIP_TIMEOUT": "3600",
    "RULES_PYTHON_PIP_ISOLATED": "0",
}

_USED = "used-repositories"

_SCRIPT = """\
#!/bin/bash
[[ $* != --version ]] || exec {prefix}/bin/bazel-real --version
{rewrite}
{command} "$@" || exit
# Bazel links into the execution root only the repositories that the targets depend on.
readlink -f {output_base}/execroot/*/external/* >>{used}
exit 0
"""

_ANALYSE_ONLY = """\
words=()
for word; do
  [[ $word != -- ]] || break
  if [[ $word == build || $word == run ]]; then words+=(build --nobuild); else words+=("$word"); fi
done
set -- "${words[@]}"
"""


def write_bazel(session: Path, prefix: Path, *, toolchain: str, flags: Sequence[str], analyse_only: bool) -> None:
    """`toolchain` is a digest of the files that actions use without declaring them. It goes into their cache keys."""
    base = install_base(prefix)
    command = [
        f"{PREFIX}/bin/bazel-real",
        f"--server_javabase={PREFIX}/lib/jvm",
        f"--install_base={PREFIX}/{base.relative_to(prefix)}",
        f"--output_user_root={layout.WORK}/bazel-user",
        f"--output_base={OUTPUT_BASE}",
        f"--bazelrc={SESSION}/bazelrc",
        # The sandbox decides how long the server lives.
        "--max_idle_secs=0",
    ]
    script = _SCRIPT.format(
        prefix=PREFIX,
        rewrite=_ANALYSE_ONLY if analyse_only else "",
        command=shlex.join(command),
        output_base=OUTPUT_BASE,
        used=f"{SESSION}/{_USED}",
    )
    major = int(version_of(prefix).partition(".")[0])
    own = [
        f"--{'experimental_' if major < 8 else ''}downloader_config={SESSION}/downloader.cfg",
        "--repository_cache=",
        # The registry's lists of withdrawn versions keep changing, so they cannot be pinned.
        "--allow_yanked_versions=all",
        "--http_timeout_scaling=200",
        # Bazel's own sandbox would hide the job slots and the compile cache.
        "--spawn_strategy=local",
        # The first flag puts the digest in every action's key, unless the action's platform has exec properties of its
        # own. The other two put it in the actions' environment.
        *(
            f"--{flag}=ROCM_WHEELS_TOOLCHAIN={toolchain}"
            for flag in ("remote_default_exec_properties", "action_env", "host_action_env")
        ),
        # Do not print the rc file's flags, which can hold the remote cache's login.
        "--noannounce_rc",
        "--color=no",
        "--curses=no",
        "--show_progress_rate_limit=10",
    ]
    files = {
        "bazel": script,
        "bazelrc": "".join(f"build {_quoted(flag)}\n" for flag in [*own, *flags]),
        "downloader.cfg": f"rewrite (.*) {MIRROR}/url/$1\n",
        _USED: "",
    }
    for name, text in files.items():
        (session / name).write_text(text, encoding="utf-8")
    (session / "bazel").chmod(0o700)


def forget_flags(session: Path) -> None:
    """Empties the rc file, since its flags can hold the remote cache's login."""
    (session / "bazelrc").write_bytes(b"")


def used_repositories(session: Path) -> set[str]:
    """Returns the real folders of the repositories that the builds since write_bazel used."""
    return set((session / _USED).read_text(encoding="utf-8", errors="surrogateescape").splitlines())


def _quoted(flag: str) -> str:
    # In an rc file, a backslash escapes even between single quotes.
    return "'" + flag.replace("\\", "\\\\").replace("'", "\\'").replace("\n", " ") + "'"
