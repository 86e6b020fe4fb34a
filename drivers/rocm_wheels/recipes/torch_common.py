"""Settings that the recipes for torch and its companion packages share. They follow AMD's production build."""

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import read_user_text
from rocm_wheels.recipes.plan import Project

_SYSTEM_DEPENDENCIES = "lib/rocm_sysdeps"
_HOST_MATH = "lib/host-math"
_LIBHIPCXX = "include/hipccl"
# Kineto, torch's profiler, needs one of these. Test for the file, since Debian's include/roctracer has only roctx.
_TRACERS = ("include/roctracer/roctracer.h", "include/rocprofiler-sdk/rocprofiler.h")
# GCC 12 and later give these warnings falsely for PyTorch's headers.
_GCC_WARNINGS = "-Wno-error=maybe-uninitialized -Wno-error=uninitialized -Wno-error=restrict"


def version(project: Project) -> str:
    """Returns the plain version. The suffix and the build number are stamped on the finished wheel."""
    if chosen := project.options.get("version"):
        return chosen
    file = project.source / "version.txt"
    words = read_user_text(file).split() if file.is_file() else []
    if not words:
        raise UserError("the source has no version in version.txt at its top. Is it the right project's checkout?")
    return words[0]


def switch_for(project: Project, *files: str) -> str:
    """Returns ON if the SDK has one of these files, and otherwise OFF."""
    return "ON" if any((project.sdk_folder / file).exists() for file in files) else "OFF"


def rccl_settings(project: Project) -> dict[str, str]:
    return dict.fromkeys(("USE_NCCL", "USE_RCCL"), switch_for(project, "include/rccl/rccl.h"))


def environment(project: Project) -> dict[str, str]:
    sdk = project.sdk.rocm_path
    settings = {
        "CMAKE_PREFIX_PATH": f"{sdk}/lib/cmake",
        "PYTHONUTF8": "1",
        "USE_GLOO": "ON",
        "USE_KINETO": switch_for(project, *_TRACERS),
    }
    if project.sdk.gcc:
        settings |= {"CPPFLAGS": _GCC_WARNINGS, "CXXFLAGS": _GCC_WARNINGS}
    if (project.sdk_folder / _HOST_MATH).is_dir():
        settings |= {"BLAS": "OpenBLAS", "OpenBLAS_HOME": f"{sdk}/{_HOST_MATH}", "OpenBLAS_LIB_NAME": "rocm-openblas"}
        # torch looks for cblas.h among the system's headers before it looks in OpenBLAS_HOME.
        settings["CMAKE_INCLUDE_PATH"] = f"{sdk}/{_HOST_MATH}/include/openblas"
    if (project.sdk_folder / _SYSTEM_DEPENDENCIES).is_dir():
        settings["PKG_CONFIG_PATH"] = f"{sdk}/{_SYSTEM_DEPENDENCIES}/lib/pkgconfig"
    return settings


def extension_environment(project: Project) -> dict[str, str]:
    """Returns the settings of the projects that are built against torch."""
    settings = environment(project) | {"BUILD_VERSION": version(project), "BUILD_NUMBER": "1"}
    if (project.sdk_folder / _LIBHIPCXX).is_dir():
        # These projects call hipcc directly, without the CMake package that would add this folder.
        settings["CPATH"] = f"{project.sdk.rocm_path}/{_LIBHIPCXX}"
    return settings
