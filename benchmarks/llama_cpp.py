"""llama.cpp as a peer: its own benchmarks, which do not sample, at its best settings."""

import ctypes
import json
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import openai

from benchmarks.setting import THREADS, timed_command

# What each of our variants uses, in llama.cpp's words. A build that lacks any is no peer.
USED = {
    "sse2": set(),
    "neon": {"NEON"},
    "avx2": {"AVX2", "FMA"},
    "avx512": {"AVX2", "FMA", "AVX512"},
    "avx512bf16": {"AVX2", "FMA", "AVX512", "AVX512_BF16"},
}


class Llama:
    def __init__(self, programs: Path) -> None:
        self.programs = programs
        linked = timed_command(["ldd", programs / "llama-bench"])[1]
        library = ctypes.CDLL(re.search(r"=> (\S*libllama\.so\S*)", linked)[1])
        library.llama_print_system_info.restype = ctypes.c_char_p
        self.instructions = re.findall(r"(\w+) = 1", library.llama_print_system_info().decode())

    def speed(self, gguf: Path, streams: int, tokens: int) -> float:
        """Tokens a second, with the better kind of attention and number of threads."""
        counts = {1, THREADS} if streams == 1 else {THREADS}
        return max(
            self._speed(["-m", gguf, "-t", threads, "-fa", attention], streams, tokens)
            for threads in counts
            for attention in ("on", "off")
        )

    def prompt_speed(self, gguf: Path, tokens: int) -> float:
        """Tokens a second while it reads a prompt, with the better kind of attention."""
        flags = ["-m", gguf, "-t", THREADS, "-fa", "on,off", "-p", tokens, "-n", 0, "-r", 1]
        printed = timed_command([self.programs / "llama-bench", *flags, "-o", "json"])[1]
        return max(run["avg_ts"] for run in json.loads(printed))

    @contextmanager
    def server(self, gguf: Path, flags: str) -> Iterator[openai.OpenAI]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        flags += f" --host 127.0.0.1 --port {port} -t {THREADS} -np 1 -c 1024"
        command = [self.programs / "llama-server", "-m", gguf, *flags.split()]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            # The client's retries wait for the model to load.
            address = f"http://127.0.0.1:{port}/v1"
            try:
                yield openai.OpenAI(base_url=address, api_key="none", max_retries=8)
            finally:
                process.terminate()

    def _speed(self, flags: list[object], streams: int, tokens: int) -> float:
        if streams == 1:
            flags += ["-p", 0, "-n", tokens, "-r", 2, "-o", "json"]
            printed = timed_command([self.programs / "llama-bench", *flags])[1]
            return json.loads(printed)[0]["avg_ts"]
        flags += ["-c", streams * 2 * tokens, "-npp", 3, "-ntg", tokens, "-npl", streams]
        flags += ["--output-format", "jsonl"]
        printed = timed_command([self.programs / "llama-batched-bench", *flags])[1]
        return json.loads(printed[printed.index("{") : printed.rindex("}") + 1])["speed_tg"]


def peer(folder: Path, variant: str) -> Llama | None:
    """The build in `folder` for our kernels' variant, or None with the reason printed."""
    programs = folder / ("avx2" if variant == "avx2" else "native")
    if not (programs / "llama-bench").exists():
        print(f"llama.cpp is left out: {programs} has no llama-bench. Run `make llama`.")
        return None
    llama = Llama(programs)
    if lacking := USED[variant].difference(llama.instructions):
        print(f"llama.cpp is left out: the build in {programs} lacks {', '.join(sorted(lacking))}.")
        return None
    return llama
