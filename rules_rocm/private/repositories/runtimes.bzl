"""Declares the Python and tools that the drivers run on. They come from rules_rocm's own lock, not from a stack's."""

load("//rules_rocm/private:debian_stack.bzl", "downloads", "layer_packages")
load(":debian.bzl", "debian_layer", "debian_runtime")
load(":python_packages.bzl", "driver_packages")

# The version in the layer `driver`.
DRIVERS_PYTHON = "3.13"

def declare_runtimes(lock):
    """Declares the repositories.

    Args:
      lock: decoded third_party/drivers/lock.json.
    """
    files_of = lambda *names: downloads(lock, [package for name in names for package in layer_packages(lock, name)])
    debian_runtime(name = "rocm_runtime", downloads = files_of("driver"))
    debian_runtime(name = "rocm_pip", downloads = files_of("pip"))
    debian_runtime(name = "rocm_installer", downloads = files_of("installer"))
    debian_runtime(
        name = "rocm_repair_runtime",
        downloads = files_of("driver", "repair"),
        further_files = ["usr/bin/patchelf", "usr/lib/python3/dist-packages/auditwheel/policy/*.json"],
    )
    debian_runtime(
        name = "rocm_s3_runtime",
        downloads = files_of("driver", "s3"),
        # botocore describes hundreds of services. Keep only S3 and those that hand out credentials.
        further_files = ["usr/lib/python3/dist-packages/botocore/data/" + it for it in ("*.json", "s3/**", "sso*/**", "sts/**")],
    )
    driver_packages(name = "rocm_rattler", python = DRIVERS_PYTHON, requirements = Label("//third_party/python:rattler.txt"))
    debian_layer(name = "rocm_debian_layer_strace", downloads = files_of("strace"))
