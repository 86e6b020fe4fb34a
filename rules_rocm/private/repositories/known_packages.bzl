"""Declares the source distribution and the locked requirements of each package that builds by name."""

load("//drivers:rocm_wheels/base/known_packages.bzl", "KNOWN_PACKAGES")
load(":python_packages.bzl", "python_packages", "sdist")
load(":runtimes.bzl", "DRIVERS_PYTHON")

def declare_known_packages(pythons):
    """Declares @rocm_sdist_NAME and @rocm_requirements_NAME. `pythons` are the locked versions, the default first."""
    for name, entry in KNOWN_PACKAGES.items():
        sdist(name = "rocm_sdist_" + name, python = DRIVERS_PYTHON, requirement = "{}=={}".format(name, entry["version"]), sha256 = entry["sha256"])
        python_packages("rocm_requirements_" + name, Label("//third_party/packages/{}:requirements.txt".format(name)), pythons)
