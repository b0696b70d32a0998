"""Builds the optional C kernels for this processor, once. Without them torch does the same work."""

import ctypes
import functools
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tokenwheel.cache import cache_folder
from tokenwheel.errors import InputError

SOURCES = Path(__file__).with_name("kernels")
# Not -ffast-math: it would hide NaN, and change the rounding mode of the whole process.
FLAGS = "-O2 -march=native -fopenmp -ffp-contract=fast -fno-math-errno -fno-trapping-math"
COMPILE_SECONDS = 60
_BUILDING = {"train": threading.Lock(), "read": threading.Lock()}


def kernel(name: str) -> ctypes.CDLL | None:
    """kernels/NAME.c as a library, or None where it is switched off or cannot be built."""
    # Only Linux has been run, and there the kernels share torch's OpenMP threads.
    if sys.platform != "linux" or os.environ.get("TOKENWHEEL_KERNELS") == "0":
        return None
    with _BUILDING[name]:
        return _load(name, os.environ.get("CC", "cc"))


def build_in_background() -> None:
    """The compiler can work on another core while Python imports torch."""
    threading.Thread(target=lambda: [kernel(name) for name in _BUILDING]).start()


@functools.cache
def _load(name: str, compiler: str) -> ctypes.CDLL | None:
    try:
        library = cache_folder("kernels") / f"{name}-{_fingerprint(compiler)}.so"
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
                built, source = Path(scratch, library.name), SOURCES / f"{name}.c"
                command = [*compiler.split(), *FLAGS.split(), "-shared", "-fPIC", str(source)]
                subprocess.run(
                    [*command, "-o", str(built), "-lm"],
                    check=True,
                    capture_output=True,
                    timeout=COMPILE_SECONDS,
                )
                built.replace(library)
        return ctypes.CDLL(str(library))
    except (OSError, subprocess.SubprocessError, InputError):
        return None


def _fingerprint(compiler: str) -> str:
    """Covers the processor, since machines that share a home folder may differ in it."""
    with open("/proc/cpuinfo", encoding="utf-8") as info:
        features = next((line for line in info if line.startswith(("flags", "Features"))), "")
    sources = [path.read_text("utf-8") for path in sorted(SOURCES.glob("*.[ch]"))]
    described = "\0".join([compiler, FLAGS, platform.machine(), features, *sources])
    return hashlib.sha256(described.encode()).hexdigest()[:16]
