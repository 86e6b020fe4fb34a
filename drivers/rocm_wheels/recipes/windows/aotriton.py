"""Builds AOTriton's library, and the dlfcn-win32 and xz that it links. Its kernel images come from a Linux build."""

from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.recipes import aotriton
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.recipes.windows import pep517
from rocm_wheels.recipes.windows.project import Project

DISK_GIB = aotriton.DISK_GIB

# The DLLs that the build leaves in the prefix's lib folder.
LIBRARIES = ("aotriton_v2.dll", "dl.dll", "liblzma.dll")

_FIRST_FOR_WINDOWS = (0, 11, 0)
_DEPENDENCIES = {
    "dlfcn-win32": ["-DBUILD_TESTS=OFF"],
    "xz": [f"-DXZ_{part}=OFF" for part in ("NLS", "TOOL_LZMADEC", "TOOL_LZMAINFO", "TOOL_XZ", "TOOL_XZDEC")],
}


def build(project: Project) -> Plan:
    version = aotriton.version_of(project.source)
    if version < _FIRST_FOR_WINDOWS:
        raise UserError(f"AOTriton {'.'.join(map(str, version))} does not build on Windows. Lock 0.11b or later.")
    places = project.places
    linked = (places.work / "l").as_posix()
    commands = [command for name in _DEPENDENCIES for command in _install_dependency(project, name, linked)]
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": places.prefix.as_posix(),
        "HIP_PLATFORM": "amd",
        "Python3_EXECUTABLE": project.python,
        "VENV_DIR": (places.work / "a").as_posix(),
        "dlfcn-win32_DIR": f"{linked}/share/dlfcn-win32",
        "liblzma_DIR": f"{linked}/lib/cmake/liblzma",
    }
    settings |= aotriton.target_settings(project, version) | aotriton.library_settings(project)
    commands += _install(project.source, places.build, aotriton.cmake_arguments(project, settings))
    commands.append(
        ["cmake", "-E", "copy", *(f"{linked}/bin/{it}" for it in LIBRARIES[1:]), f"{places.prefix.as_posix()}/lib"]
    )
    environment = aotriton.environment(project) | {
        # AOTriton's CMake makes a virtual environment of its own, whose pip must find the requirements installed.
        "PYTHONPATH": project.site_packages.as_posix(),
        # On Windows, ccache cannot open the generated files, whose names are not ASCII.
        **{f"CMAKE_{language}_COMPILER_LAUNCHER": "" for language in ("C", "CXX", "HIP")},
    }
    base = pep517.build(project, environment)
    return Plan(commands, base.environment, base.files, installs_prefix=True)


def _install(source: Path, folder: Path, arguments: list[str]) -> list[list[str]]:
    return [
        ["cmake", "-S", source.as_posix(), "-B", folder.as_posix(), "-G", "Ninja", *arguments],
        ["cmake", "--build", folder.as_posix(), "--target", "install"],
    ]


def _install_dependency(project: Project, name: str, prefix: str) -> list[list[str]]:
    source = project.source / "third_party" / name
    if not (source / "CMakeLists.txt").is_file():
        raise UserError(
            f"on Windows, AOTriton's source needs {name} at third_party/{name}. Lock it with "
            "`rocm-wheels lock --stack therock --system windows`, or put it there in your checkout."
        )
    # CMake 4 accepts old CMake files only with CMAKE_POLICY_VERSION_MINIMUM.
    shared = ["-DBUILD_SHARED_LIBS=ON", "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_INSTALL_PREFIX={prefix}"]
    shared += ["-DCMAKE_C_COMPILER=cl", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"]
    return _install(source, project.places.work / name, [*shared, *_DEPENDENCIES[name]])
