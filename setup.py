"""Builds the C kernels into the package. pyproject.toml has everything else.

TOKENWHEEL_TARGET names another machine to build a wheel for, as `make wheels` does.
"""

import os
import runpy
import shutil
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

NATIVE = Path("tokenwheel", "kernels")
kernels = runpy.run_path(str(Path(__file__).parent / "model" / NATIVE / "build.py"))
NAMED_TARGET = os.environ.get("TOKENWHEEL_TARGET")


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        folder = kernels["BUILT"] if self.editable_mode else self.build_lib / NATIVE / "built"
        shutil.rmtree(folder, ignore_errors=True)  # an earlier build may be another machine's
        try:
            kernels["build"](NAMED_TARGET or kernels["native_target"](), folder)
        except Exception as error:
            if NAMED_TARGET:
                raise
            # The install goes on, and the product says why it is slow: pip hides this output.
            self.warn(f"The kernels were not built: {error}")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / kernels["FAILURE"]).write_text(str(error), "utf-8")


class WheelForAnyPython(bdist_wheel):
    """ctypes loads the kernels, so a wheel depends on the machine but not on Python's version."""

    def get_tag(self) -> tuple[str, str, str]:
        platform = kernels["WHEEL_TAGS"][NAMED_TARGET] if NAMED_TARGET else super().get_tag()[2]
        return "py3", "none", platform


class WithMachineCode(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    distclass=WithMachineCode,
    cmdclass={"build_py": BuildWithKernels, "bdist_wheel": WheelForAnyPython},
)
