"""Compiles the C kernels into one library for each SIMD instruction set, called a variant.

setup.py runs this file before anything is installed, so it imports only the standard library.
"""

import hashlib
import importlib.util
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).with_name("c")
BUILT = Path(__file__).with_name("built")
AVX2 = ("-mavx2", "-mfma")
AVX512 = (*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")
# For each architecture, the variants from the plainest to the best, and their flags.
VARIANTS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {"sse2": (), "avx2": AVX2, "avx512": AVX512, "avx512bf16": (*AVX512, "-mavx512bf16")},
    "aarch64": {"neon": ("-mno-outline-atomics",)},
}
# Zig's name for each target, and the tag of its wheel. No C library is linked, so glibc's version
# does not matter.
WHEEL_TAGS = {
    "x86_64-linux-gnu": "manylinux2014_x86_64",
    "aarch64-linux-gnu": "manylinux2014_aarch64",
    "aarch64-macos.11.0": "macosx_11_0_arm64",
    "x86_64-windows-gnu": "win_amd64",
}
# Not -ffast-math: it would hide NaN, and change the rounding mode of the whole process.
FLAGS = ("-O2", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden", "-shared", "-fPIC")
NO_C_LIBRARY = ("-ffreestanding", "-nostdlib", "-fno-stack-protector", "-s")
COMPILE_SECONDS = 300
FAILURE = "failure.txt"  # setup.py writes the error here if the build fails


class BuildError(Exception):
    """Raised, with a one-line message, when the kernels cannot be compiled."""


def architecture() -> str:
    """Returns the architecture that this Python was built for, even if it runs under emulation."""
    machine = sysconfig.get_platform() if sys.platform == "win32" else platform.machine()
    names = {"win-amd64": "x86_64", "amd64": "x86_64", "win-arm64": "aarch64", "arm64": "aarch64"}
    return names.get(machine, machine)


def native_target() -> str:
    systems = {"win32": "windows-gnu", "darwin": "macos.11.0", "linux": "linux-gnu"}
    return f"{architecture()}-{systems.get(sys.platform, sys.platform)}"


def variants_of(target: str) -> dict[str, tuple[str, ...]]:
    return VARIANTS.get(target.split("-")[0], {})


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def source_digest() -> str:
    """Returns a hash of the C source, which does not depend on the kind of line ending."""
    return digest("".join(path.read_text("utf-8") for path in _files("*.[ch]")).encode())


def _files(pattern: str) -> list[Path]:
    return sorted(SOURCES.glob(pattern), key=lambda path: path.name)


def compilers(target: str) -> Iterator[list[str]]:
    """Yields the compiler commands to try, in order. Only Zig can build for another platform."""
    if target == native_target() and os.environ.get("CC"):
        yield os.environ["CC"].split()
    if importlib.util.find_spec("ziglang"):
        yield [sys.executable, "-m", "ziglang", "cc", "-target", target, *NO_C_LIBRARY]
    elif target == native_target():
        yield ["cc"]


def compile_variant(compiler: Sequence[str], target: str, variant: str, folder: Path) -> None:
    """Compiles one variant of the library into `folder`, and removes its older builds."""
    suffix = ".dll" if "windows" in target else ".so"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        built = Path(scratch, f"kernels{suffix}")
        flags = [*FLAGS, *variants_of(target)[variant]]
        caches = {"ZIG_GLOBAL_CACHE_DIR": scratch, "ZIG_LOCAL_CACHE_DIR": scratch}
        result = subprocess.run(
            [*compiler, *flags, *map(str, _files("*.c")), "-o", str(built)],
            env=os.environ | caches,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=COMPILE_SECONDS,
        )
        if result.returncode or not built.exists():
            errors = [line for line in result.stderr.splitlines() if "error" in line]
            raise BuildError(errors[0] if errors else f"{compiler[0]} made no library")
        # The two hashes let the loader detect a stale or damaged library.
        name = f"{variant}.{source_digest()}.{digest(built.read_bytes())}{suffix}"
        built.replace(folder / name)
    for earlier in folder.glob(f"{variant}.*"):
        if earlier.name != name:
            earlier.unlink(missing_ok=True)


def build_variant(target: str, variant: str, folder: Path = BUILT) -> None:
    problem = f"building for {target} needs the ziglang package"
    for compiler in compilers(target):
        try:
            return compile_variant(compiler, target, variant, folder)
        except (BuildError, OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
    raise BuildError(problem)


def build(target: str, folder: Path = BUILT) -> None:
    if not (variants := variants_of(target)):
        raise BuildError(f"there are no kernels for {target}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda variant: build_variant(target, variant, folder), variants))


if __name__ == "__main__":
    build(native_target())
