"""Builds the HIP sources with hipcc, which takes its GPU list from the environment."""

from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithHipcc(build_ext):
    def build_extension(self, extension: Extension) -> None:
        library = Path(self.get_ext_fullpath(extension.name))
        for folder in (library.parent, Path(self.build_temp)):
            folder.mkdir(parents=True, exist_ok=True)
        objects = [f"{self.build_temp}/{Path(source).stem}.o" for source in extension.sources]
        for source, output in zip(extension.sources, objects, strict=True):
            self.spawn(["hipcc", "-fPIC", "-c", source, "-o", output])
        self.spawn(["hipcc", "-shared", *objects, "-o", str(library)])


setup(
    package_dir={"": "src"},
    packages=["saxpy"],
    ext_modules=[Extension("saxpy._kernels", ["src/saxpy/saxpy.hip"])],
    cmdclass={"build_ext": BuildWithHipcc},
)
