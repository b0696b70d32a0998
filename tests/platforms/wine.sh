#!/usr/bin/env bash
# Runs tests on Windows' builds of Python, torch and our wheel, under Wine: `make test-windows`.
# It needs wine and micromamba. Arguments replace the tests that tests.txt lists.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
home="${XDG_CACHE_HOME:-$HOME/.cache}/tokenwheel-wine"
windows="$home/python"

# NumPy needs conda's own ucrtbase, and torch's OpenMP cannot set its affinity under Wine.
export WINEPREFIX="$home/prefix" WINEDEBUG=-all KMP_AFFINITY=disabled
export WINEDLLOVERRIDES='mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b'
export WINEPATH="Z:${windows//\//\\};Z:${windows//\//\\}\\Library\\bin"
unset PYTHONPATH

install() {
  "$python" -m uv pip install --quiet --python-platform x86_64-pc-windows-msvc --python-version 3.11 \
    --constraint constraints.txt --target "$windows/Lib/site-packages" "$@"
}

wheel=$(ls dist/tokenwheel-*-win_amd64.whl)
if [ ! -e "$home/ready" ]; then
  micromamba create -y -q -p "$windows" --platform win-64 -c conda-forge python=3.11
  # Rust's extensions want this library, and Wine 8 has none.
  "$python" -m ziglang cc -target x86_64-windows-gnu -shared -nostdlib -O2 \
    tests/platforms/bcryptprimitives.c -ladvapi32 -o "$windows/bcryptprimitives.dll"
  wine winecfg -v win10
  touch "$home/ready"
fi
install --reinstall-package tokenwheel "${wheel}[serve]" httpx hypothesis openai pytest

[ $# -gt 0 ] || set -- @tests/platforms/tests.txt
# Wine has no real console, so its Python reads nothing and writes into a pipe.
wine "$windows/python.exe" -m pytest -p no:cacheprovider "$@" </dev/null 2>&1 | cat
