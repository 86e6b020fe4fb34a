"""Repositories of locked files from Debian's archive."""

load(":layer.bzl", "write_layer")
load(":logins.bzl", "split_login", "start_download")

_SNAPSHOT_ARCHIVE = "https://snapshot.debian.org/archive/debian"
_DOWNLOADS = {"downloads": attr.string(mandatory = True, doc = "Entries of the lock, as JSON.")}

def _download(ctx):
    """Downloads the rule's files side by side, and returns their entries with `file` added."""

    # The hashes fix the content, so a change of mirror is no reason to fetch again: these settings
    # are read in ways that Bazel does not track.
    script = ctx.execute(["sh", ctx.path(Label("//drivers:rocm_wheels/stacks/debian/mirrors.sh"))])
    if script.return_code:
        fail("cannot read this machine's Debian mirrors. Set ROCM_WHEELS_DEBIAN_MIRROR.\n" + script.stderr)
    mirrors = script.stdout.splitlines()
    archive = (ctx.os.environ.get("ROCM_WHEELS_DEBIAN_SNAPSHOT") or _SNAPSHOT_ARCHIVE).rstrip("/")

    entries = [entry | {"file": "archives/" + entry["path"].rpartition("/")[2]} for entry in json.decode(ctx.attr.downloads)]
    pending = []
    for entry in entries:
        bases = mirrors + [archive + "/" + moment for moment in entry["snapshots"]]
        logins = {url + "/" + entry["path"]: login for url, login in [split_login(base) for base in bases]}
        pending.append(start_download(ctx, logins, entry["file"], entry["sha256"]))
    for download in pending:
        download.wait()
    return entries

def _debian_layer_impl(ctx):
    archives = [{key: entry[key] for key in ("file", "is_rocm", "sha256", "unpacked_kib")} for entry in _download(ctx)]
    write_layer(ctx, archives, ctx.attr.needs, ctx.attr.files, ctx.attr.links)
    return ctx.repo_metadata(reproducible = True)

debian_layer = repository_rule(
    doc = "One layer of a rootfs. Its packages stay packed: a rootfs has too many files for Bazel to stage.",
    implementation = _debian_layer_impl,
    attrs = _DOWNLOADS | {"files": attr.string_dict(), "links": attr.string_dict(), "needs": attr.string_list()},
)

def _debian_source_impl(ctx):
    files = [entry["file"] for entry in _download(ctx)]
    ctx.file("BUILD.bazel", 'filegroup(name = "archives", srcs = {}, visibility = ["//visibility:public"])\n'.format(files))
    return ctx.repo_metadata(reproducible = True)

debian_source = repository_rule(
    doc = "The archives of a source package, upstream's first.",
    implementation = _debian_source_impl,
    attrs = _DOWNLOADS,
)

_START_PROGRAM = """\
#!/bin/sh
# Starts a program of this folder with this folder's own C library, whatever the host has.
here=$(dirname "$(readlink -f "$0")")
program=$1
shift
libraries=$here/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$here/usr/bin/$program" "$@"
"""

_RUNTIME_BUILD = """\
package(default_visibility = ["//visibility:public"])

exports_files(["start_program"])

filegroup(
    name = "files",
    srcs = glob(
        [
            "usr/bin/bwrap",
            "usr/bin/python3*",
            "usr/lib/python3*/**/*.py",
            "usr/lib/python3*/**/*.so",
            "usr/lib/x86_64-linux-gnu/*.so.*",
        ] + {further_files},
        exclude = ["**/sitecustomize.py"],
        allow_empty = True,
    ),
)
"""

def _debian_runtime_impl(ctx):
    for entry in _download(ctx):
        ctx.extract(entry["file"], "members")
        ctx.extract([member for member in ctx.path("members").readdir(watch = "no") if member.basename.startswith("data.tar")][0])
        ctx.delete("members")
    ctx.delete("archives")
    ctx.delete("usr/share")
    ctx.file("start_program", _START_PROGRAM)
    ctx.file("BUILD.bazel", _RUNTIME_BUILD.format(further_files = ctx.attr.further_files))
    return ctx.repo_metadata(reproducible = True)

debian_runtime = repository_rule(
    doc = "Packages that run outside any rootfs, unpacked by Bazel itself since there is no Python yet.",
    implementation = _debian_runtime_impl,
    attrs = _DOWNLOADS | {"further_files": attr.string_list(doc = "Patterns for what `:files` holds beside Python.")},
)
