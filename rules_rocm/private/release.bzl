"""Declares a release's targets: its wheels in each matrix entry's configuration, gathered by GPU family."""

load("@rocm_toolchains//:locked.bzl", "PYTHONS")
load("//rules_rocm/private/rules:release.bzl", "matrix_entry", "release_folder", "release_listing", "release_matrix")
load(":matrix.bzl", "read_matrix")
load(":names.bzl", "STACKS", "SYSTEMS")
load(":steps.bzl", "label_text", "private_step")
load(":windows.bzl", "by_system")

_MATRIX_VERSION = 1

def _where_built(entries, value_of):
    """Returns a select() of `value_of(entries)`, for the matrix entries of the build's system and stack."""
    return select({
        Label("//rules_rocm/private:is_{}_with_{}".format(system, stack)): value_of([entry for entry in entries if (entry.system, entry.stack) == (system, stack)])
        for system in SYSTEMS
        for stack in STACKS
    })

def _distinct(values):
    return list({value: None for value in values})

def _declare_family(name, family, targets, entries, common):
    target = "{}.{}".format(name, family)
    for python in _distinct([entry.python for entry in entries]):
        matrix_entry(
            name = "{}.python{}".format(target, python),
            gfx = ",".join(targets),
            python = python,
            wheels = _where_built([entry for entry in entries if entry.python == python], lambda here: here[0].wheels if here else []),
            **private_step(common)
        )
    release_folder(
        name = target,
        entries = _where_built(entries, lambda here: ["{}.python{}".format(target, entry.python) for entry in here]),
        folder = "{}/{}".format(name, family),
        wheel = label_text(target),
        **common
    )

def _as_json(name, matrix, stack):
    label = native.package_relative_label(name)
    entries = [entry for entry in matrix.entries if entry.stack == stack]
    gfx = {family: ",".join(targets) for family, targets in matrix.families.items()}
    builds = [
        {
            "family": family,
            "folder": "/".join([part for part in ["bazel-bin", label.workspace_root, label.package, name, family] if part]),
            "gfx": gfx[family],
            "pythons": [entry.python for entry in entries if (entry.system, entry.family) == (system, family)],
            "system": system,
            "target": "{}.{}".format(str(label) if label.repo_name else "//{}:{}".format(label.package, name), family),
        }
        for system, family in _distinct([(entry.system, entry.family) for entry in entries])
    ]
    listed = [{"family": entry.family, "gfx": gfx[entry.family], "python": entry.python, "system": entry.system, "wheels": entry.wheels} for entry in entries]
    return json.encode({"builds": builds, "cells": listed, "stack": stack, "version": _MATRIX_VERSION})

def rocm_release(name, *, wheels, families, pythons = None, systems = ["linux"], exclude = [], **kwargs):
    """Builds wheels for each GPU family and Python, and shares the work that they have in common.

    The default output is `NAME/FAMILY/*.whl`, for the system that Bazel builds for. `NAME.FAMILY` builds one
    family, and running `NAME.matrix` prints every system's matrix as JSON.

    Args:
      name: the target's name.
      wheels: wheel targets, or sets of them. Any of their `deps` that these rules build is included too, even if
        `exclude` matches it, because the wheels require its exact version. Prebuilt dependencies are not included.
      families: a list of up to 64 names that `--//config:gfx` accepts. Each also names an output folder. To put several
        names or a target ID in one folder, give a dict from folder name to GPU list: `{"rdna": "gfx110X,gfx120X"}`.
        A folder's name has at most 64 letters, digits, `-` and `_`, and is not `files`, `matrix` or `simple`.
      pythons: versions that `--//config:python` accepts. By default, the stack's default.
      systems: `"linux"`, `"windows"` or both.
      exclude: dicts that give a value, or a list, for some of `wheel`, `family`, `python`, `system` and `stack`.
        What matches all of a dict's keys is left out. A value that the release does not have is an error.
      **kwargs: attributes that all rules have, such as `visibility` and `tags`.
    """
    matrix = read_matrix(
        wheels = wheels,
        families = families,
        pythons = pythons,
        systems = systems,
        exclude = exclude,
        locked_pythons = list(PYTHONS),
        spell_label = native.package_relative_label,
    )
    if matrix.error:
        fail("{}: {}".format(label_text(name), matrix.error))

    # Keep the release out of patterns such as //...: it takes long, and some of it is for other systems.
    common = kwargs | {"tags": private_step(kwargs)["tags"]}
    for family, targets in matrix.families.items():
        _declare_family(name, family, targets, [entry for entry in matrix.entries if entry.family == family], common)
    folders = _where_built(matrix.entries, lambda here: _distinct(["{}.{}".format(name, entry.family) for entry in here]))
    release_listing(name = name, folders = folders, wheel = label_text(name), **common)
    release_matrix(
        name = name + ".matrix",
        json = select({Label("//rules_rocm/private:stack_is_" + stack): _as_json(name, matrix, stack) for stack in STACKS}),
        is_windows = by_system(linux = False, windows = True),
        **common
    )
