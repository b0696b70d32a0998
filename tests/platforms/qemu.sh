#!/usr/bin/env bash
# Holds the ARM wheel's kernels to this machine's torch, under qemu: `make test-arm`.
# It needs qemu-user, libc6-arm64-cross and micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
arm="${XDG_CACHE_HOME:-$HOME/.cache}/tokenwheel-qemu"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install() {
  "$python" -m uv pip install --quiet --python-platform aarch64-manylinux_2_28 --python-version 3.11 \
    --constraint constraints.txt --target "$arm/lib/python3.11/site-packages" "$@"
}
emulated() {
  env -u PYTHONPATH qemu-aarch64 -L /usr/aarch64-linux-gnu "$arm/bin/python3.11" "$@"
}

[ -e "$arm/bin/python3.11" ] ||
  micromamba create -y -q -p "$arm" --platform linux-aarch64 -c conda-forge python=3.11
# No torch: what runs there can only be the kernels.
install --no-deps --reinstall dist/tokenwheel-*_aarch64.whl
install numpy platformdirs psutil pydantic rich safetensors tiktoken tqdm typer webencodings
install --no-deps tokenizers

"$python" tests/kernels/kernel_check.py --write "$scratch/reference.npz"
emulated tests/kernels/kernel_check.py "$scratch/reference.npz"

generate=(-m tokenwheel generate tests/formats/1/model --top-p 0.9 --seed 1 --samples 3)
TOKENWHEEL_KERNELS=0 "$python" "${generate[@]}" >"$scratch/expected.txt"
emulated "${generate[@]}" | diff "$scratch/expected.txt" -
echo "The seeded texts are the same."
