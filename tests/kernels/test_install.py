"""Wheels, built as pip builds them."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT
from tokenwheel.kernels import build

ASK = "from tokenwheel import backend; print(bool(backend.kernels()))"


def python(*arguments, **environment):
    """On a machine with no compiler, and no program at all."""
    variables = {k: v for k, v in os.environ.items() if k not in ("CC", "PYTHONPATH")}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=variables | {"PATH": ""} | environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done


@pytest.fixture
def checkout(tmp_path):
    ignored = shutil.ignore_patterns("built", "__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "model", tmp_path / "checkout/model", ignore=ignored)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "checkout")
    return tmp_path / "checkout"


def unpacked(checkout):
    (wheel,) = checkout.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(checkout.with_name("site"))
    return wheel.name, checkout.with_name("site")


def test_an_sdist_gives_working_kernels_with_no_compiler_on_the_machine(checkout):
    python("-m", "build", "--no-isolation", checkout)  # makes the wheel from the sdist
    name, site = unpacked(checkout)
    assert "-py3-none-" in name and not name.endswith("any.whl")
    libraries = site.glob("tokenwheel/kernels/built/*")
    assert {path.name.split(".")[0] for path in libraries} == {
        *build.variants_of(build.native_target())
    }
    assert python("-c", ASK, PYTHONPATH=str(site)).stdout.strip() == "True"
    # With -S no other package can be imported, as after `pip install --no-deps`.
    detect = "import tokenwheel as tw; print(tw.LoopDetector().feed('No, no. ' * 40).phrase)"
    assert python("-S", "-c", detect, PYTHONPATH=str(site)).stdout.strip() == "No, no."


def test_a_failed_build_does_not_fail_the_install(checkout, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/ziglang.py").write_text("raise SystemExit('error: the disk is full')")
    python(
        "-m", "build", "--no-isolation", "--wheel", checkout, PYTHONPATH=str(tmp_path / "broken")
    )
    done = python("-c", ASK, PYTHONPATH=str(unpacked(checkout)[1]))
    assert done.stdout.strip() == "False"
    assert "kernels are off" in done.stderr and "the disk is full" in done.stderr


@pytest.mark.parametrize("target", sorted(build.WHEEL_TAGS.keys() - {build.native_target()}))
def test_the_other_systems_libraries_build(target, tmp_path):
    best = list(build.variants_of(target))[-1]
    build.build_variant(target, best, tmp_path)
    (built,) = tmp_path.glob(f"{best}.*")
    magic = {"linux": b"\x7fELF", "macos": b"\xcf\xfa\xed\xfe", "windows": b"MZ"}
    assert built.read_bytes().startswith(next(magic[name] for name in magic if name in target))
