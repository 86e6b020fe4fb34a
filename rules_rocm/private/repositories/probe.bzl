"""Detects changes in a folder of the user's, such as a checkout.

Bazel can watch folders itself, but once a watched one is deleted, every build fails until `bazel clean`. So a "probe",
a cheap repository rule, runs with every command that needs the folder. It writes the folder's state to a file, and the
repository that does the costly work runs again only when that file changes.
"""

load(":drivers.bzl", "kept_path", "on_windows", "python_command")

_STATE = "state.json"

# A shell starts sooner than Python, and this runs with every command.
_COUNT = 'mkdir -p "${1%/*}" && n=$(cat "$1" 2>/dev/null); echo $((n + 1)) >"$1"'
_COUNT_IN_PYTHON = "import os, pathlib, sys; file = pathlib.Path(sys.argv[1]); file.parent.mkdir(exist_ok=True); file.write_bytes(os.urandom(16))"

def run_with_next_command(ctx):
    """Watches a file and then changes it, so that the next command finds this repository out of date.

    Args:
      ctx: of a probe.
    """
    counter = kept_path(ctx, ctx.name + ".count")
    ctx.watch(counter)
    result = ctx.execute((python_command(ctx) + ["-c", _COUNT_IN_PYTHON] if on_windows(ctx) else ["sh", "-c", _COUNT, "sh"]) + [counter])
    if result.return_code:
        fail("cannot write {}: {}".format(counter, result.stderr.strip()))

def write_state(ctx, state, exports = []):
    ctx.file("BUILD.bazel", "exports_files({})\n".format(exports))
    ctx.file(_STATE, json.encode(state), executable = False)

def state_label(probe):
    return "@{}//:{}".format(probe, _STATE)

def read_state(ctx, state = None):
    """Returns what a probe wrote, given its state_label. The default is the rule's attribute `state`."""
    return json.decode(ctx.read(state or ctx.attr.state, watch = "yes"))
