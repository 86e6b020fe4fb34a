"""The stand-ins' build/build.py. It takes upstream's flags, and passes them to Bazel as each generation does."""

import argparse
import glob
import os
import shutil
import subprocess
import sys

# jax.py fills these in.
GENERATION = ""
TARGETS = {}


def parse():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("command", choices=["build"])
    defaults = {
        "wheels": "jaxlib",
        "python_version": "{}.{}".format(*sys.version_info),
        "bazel_path": shutil.which("bazel"),
        "output_path": os.path.abspath("dist"),
        "use_clang": "true",
        "clang_path": "",
        "local_xla_path": "",
        "rocm_path": "",
        "rocm_version": "60",
        "rocm_amdgpu_targets": "gfx900,gfx906,gfx908",
    }
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", default=default)
    for name in ("bazel_options", "bazel_startup_options"):
        parser.add_argument(f"--{name}", action="append", default=[])
    return parser.parse_args()


def bazel_options(args):
    if any("HERMETIC_PYTHON_VERSION" in option for option in args.bazel_options):
        sys.exit("Please use python_version to set hermetic python version")
    options = [f"--repo_env=HERMETIC_PYTHON_VERSION={args.python_version}", "--verbose_failures=true"]
    if args.local_xla_path:
        options.append(f'--override_repository=xla="{args.local_xla_path}"')
    if args.clang_path:
        subprocess.run([args.clang_path, "-E", "-P", "-"], input=b"__clang_major__", capture_output=True, check=True)
        options.append(f'--action_env=CLANG_COMPILER_PATH="{args.clang_path}"')
    if "rocm" in args.wheels:
        options.append("--config=rocm")
        options += [f'--action_env=CLANG_COMPILER_PATH="{args.clang_path}"'] if args.clang_path else []
        options += [f'--action_env=ROCM_PATH="{args.rocm_path}"'] if args.rocm_path else []
        options.append(f"--action_env=TF_ROCM_AMDGPU_TARGETS={args.rocm_amdgpu_targets}")
    return options + args.bazel_options


def main():
    args = parse()
    subprocess.run([args.bazel_path, "--version"], capture_output=True, check=True)
    options = bazel_options(args)
    with open(".jax_configure.bazelrc", "w") as rc:
        rc.writelines(f"build {option}\n" for option in options)
    for wheel in args.wheels.split(","):
        if wheel not in TARGETS:
            sys.exit(f"Incorrect wheel name provided: {wheel}")
        if GENERATION == "current":
            # The other options reach Bazel through the rc file.
            words = ["build", options[0], TARGETS[wheel]]
        else:
            words = ["run", *options, TARGETS[wheel], "--", f'"{args.output_path}"', args.rocm_version]
            # rocm-jax has its packaging ask git for the commit of each overridden repository.
            overrides = [it for it in options if it.startswith("--override_repository=") and GENERATION == "rocm-jax"]
            words += [f"--use_local_{it.partition('=')[2]}" for it in overrides]
        # Upstream too joins the words for a shell.
        if subprocess.call(" ".join([args.bazel_path, *args.bazel_startup_options, *words]), shell=True):
            raise RuntimeError("Command failed")
        if GENERATION == "current":
            os.makedirs(args.output_path, exist_ok=True)
            for built in glob.glob(f"bazel-bin/jaxlib/tools/dist/{wheel.replace('rocm', 'rocm*').replace('-', '_')}-*"):
                shutil.copyfile(built, os.path.join(args.output_path, os.path.basename(built)))


if __name__ == "__main__":
    main()
