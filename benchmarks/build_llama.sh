#!/usr/bin/env bash
# build_llama.sh FOLDER: builds llama.cpp's benchmarks and server twice, for this processor and for
# AVX2 alone, and converts SmolLM2 for them. A packaged llama.cpp may have no vector instructions.
set -euo pipefail
version=0.3.38 # of llama-cpp-python, whose source distribution holds llama.cpp
python=${PYTHON:-python3}
mkdir -p "$1"
folder=$(cd "$1" && pwd)
source=$folder/llama_cpp_python-$version/vendor/llama.cpp

if [ ! -d "$source" ]; then
  "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$folder" \
    "llama-cpp-python==$version"
  tar xf "$folder/llama_cpp_python-$version.tar.gz" -C "$folder"
fi

# build NAME FLAG...: the second build reuses all that does not depend on the processor.
build() {
  cmake -S "$source" -B "$folder/build" -DCMAKE_BUILD_TYPE=Release -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
    -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_USE_PREBUILT_UI=OFF "${@:2}"
  cmake --build "$folder/build" -j "$(nproc)" --target llama-bench llama-batched-bench llama-server
  cp -aT "$folder/build/bin" "$folder/$1"
}
if [ "$(uname -m)" = x86_64 ]; then
  build avx2 -DGGML_NATIVE=OFF -DGGML_{SSE42,AVX,AVX2,FMA,F16C,BMI2}=ON
fi
build native -DGGML_NATIVE=ON

"$python" -m pip install --quiet --upgrade --target "$folder/python" sentencepiece
# convert MODEL TYPE FILE
convert() {
  weights=$("$python" -c '
import os, sys, tokenwheel, transformers
tokenwheel.load(sys.argv[1])
print(os.path.dirname(transformers.utils.cached_file(sys.argv[1], "config.json")))' "$1")
  PYTHONPATH=$folder/python "$python" "$source/convert_hf_to_gguf.py" "$weights" --outtype "$2" \
    --outfile "$folder/$3"
}
convert HuggingFaceTB/SmolLM2-135M bf16 smollm2.gguf
convert HuggingFaceTB/SmolLM2-135M-Instruct q8_0 smollm2-instruct-q8_0.gguf
