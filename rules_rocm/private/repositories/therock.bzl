"""Repositories of AMD's SDK, of sources from git, and of the downloads that those sources pin.

Hashes and commits fix their content, so a change of index or git host is no reason to fetch again.
The helper reads those settings from its environment, which has --repo_env and which Bazel does not track.
"""

load(":drivers.bzl", "ask_driver", "pip_folder")
load(":layer.bzl", "write_layer")

_FILEGROUP = 'filegroup(name = "{}", srcs = {}, visibility = ["//visibility:public"])\n'

def _ask_helper(ctx, verb, request):
    ctx.file("request.json", json.encode(request), executable = False)
    answer = ask_driver(ctx, "stacks.locking.fetch", [verb, "request.json", ctx.workspace_root])
    ctx.delete("request.json")
    return answer

def _path(file):
    return "archives/" + file["file"]

def _start(ctx, file, source):
    login = source.get("authorization")
    auth = {source["url"]: {"login": "", "password": login, "pattern": "<password>", "type": "pattern"}} if login else {}
    return ctx.download(source["url"], _path(file), file["sha256"], auth = auth, allow_fail = True, block = False)

def _try(ctx, files, sources, failures):
    """Tries each file's sources in turn, the files side by side. Returns the files that are still missing."""
    done = []
    for turn in range(max([len(each) for each in sources])):
        attempts = [(file, each[turn]) for file, each in zip(files, sources) if turn < len(each) and file not in done]
        for file, source, download in [(file, source, _start(ctx, file, source)) for file, source in attempts]:
            if download.wait().success:
                done.append(file)
            else:
                failures[file["file"]].append("tried " + source["shown"])
    return [file for file in files if file not in done]

def _download(ctx, files):
    """Asks no server for a file that the repository cache has, or that `rocm-wheels lock` has kept."""
    failures = {file["file"]: [] for file in files}
    missing = [file for file in files if not ctx.download([], _path(file), file["sha256"], allow_fail = True).success]
    if missing:
        missing = _try(ctx, missing, _ask_helper(ctx, "kept", missing), failures)
    if not missing:
        return
    if any([file["kind"] == "python" for file in missing]):
        missing = [file | {"pip": str(pip_folder(ctx))} for file in missing]
    if any([file["kind"].startswith("conda") for file in missing]) and not ctx.os.environ.get("ROCM_WHEELS_CONDA_CHANNEL"):
        missing = [file | {"rattler": str(ctx.path(Label("@rocm_rattler//:BUILD.bazel")).dirname)} for file in missing]
    places = _ask_helper(ctx, "locate", missing)
    lost = _try(ctx, missing, [place["sources"] for place in places], failures)
    messages = [
        "\n  ".join(["cannot fetch {} with the SHA-256 {}.".format(file["path"] if file["file"] == file["sha256"] else file["file"], file["sha256"])] + failures[file["file"]] + place["notes"])
        for file, place in zip(missing, places)
        if file in lost
    ]
    if messages:
        fail("\n".join(messages + [
            "For each place tried, a warning above gives the server's answer or the hash that was found.",
            "Name a place that has the locked files in user.bazelrc, as `common --repo_env={}=URL_OR_FOLDER`.".format(places[0]["variable"]),
            "If they are gone for good, as old nightlies are, write the lock anew with `rocm-wheels lock`, or JAX's with //wheels:jax.lock.",
        ]))

def _therock_layer_impl(ctx):
    files = json.decode(ctx.attr.files)
    _download(ctx, files)
    write_layer(ctx, [{key: value for key, value in file.items() if key not in ("index", "path")} | {"file": _path(file)} for file in files], ctx.attr.needs)
    return ctx.repo_metadata(reproducible = True)

therock_layer = repository_rule(
    doc = "Files of AMD's SDK or of conda-forge as `//:layer`, one layer of a rootfs. They stay packed.",
    implementation = _therock_layer_impl,
    attrs = {
        "files": attr.string(mandatory = True, doc = "Entries of the lock, as JSON."),
        "needs": attr.string_list(doc = "The labels of the layers below."),
    },
)

def _locked_files_impl(ctx):
    files = json.decode(ctx.attr.files)
    _download(ctx, files)
    ctx.file("BUILD.bazel", _FILEGROUP.format("files", [_path(file) for file in files]))
    return ctx.repo_metadata(reproducible = True)

locked_files = repository_rule(
    doc = "Downloads as `//:files`.",
    implementation = _locked_files_impl,
    attrs = {"files": attr.string(mandatory = True, doc = "Each one's `file` name, `kind`, `path` and `sha256`, as JSON.")},
)

def _git_source_impl(ctx):
    source = json.decode(ctx.attr.source)
    ctx.watch(Label("//drivers:rocm_wheels/stacks/locking/export.py"))
    ctx.report_progress("Fetching {} and {} submodules".format(source["repository"], len(source["submodules"])))
    alias = 'alias(name = {}, actual = "archives", visibility = ["//visibility:public"])\n'.format(repr(ctx.original_name))

    # A patch's name comes from the lock, so it must not lead out of the folder.
    patches = {"patches/" + name.replace("/", "_").replace("\\", "_"): text for name, text in sorted(source.pop("patches", {}).items())}
    for file, text in patches.items():
        ctx.file(file, text, executable = False)
    groups = {"archives": _ask_helper(ctx, "export", source), "patches": list(patches)}
    ctx.file("BUILD.bazel", "".join([_FILEGROUP.format(name, files) for name, files in groups.items()]) + alias)
    return ctx.repo_metadata(reproducible = True)

git_source = repository_rule(
    doc = "A commit as `//:archives` and as `@NAME`: a tar file of the project in one top folder, then one of each submodule at its path.",
    implementation = _git_source_impl,
    attrs = {"source": attr.string(mandatory = True, doc = "A source of the lock, as JSON.")},
)
