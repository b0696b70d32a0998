"""Buffers one answer between the upstream and the client, and cuts it where a loop begins."""

import json
from collections import deque

from tokenwheel.comparison.backends.endpoint import Body
from tokenwheel.decoding.rewind.policy import Watcher
from tokenwheel.guard.upstream import UpstreamError
from tokenwheel.guard.wire import DONE, FIELDS, METADATA_FIELDS, Chunk, Part, Route, merge_chunk

MOST_HELD_CHUNKS = 20_000
LONGEST_ANSWER = 4_000_000  # characters
BYTES_A_TOKEN = 4  # to estimate a count, where a server puts several tokens into one chunk
CUT_OFF = "length", "repetition"  # the finish reasons of an answer that the model did not end
EQUAL_CHUNKS = 20  # Ollama breaks off an answer after about 30 equal tokens.


class Answer:
    """The answer to one client's request, put together from one or more of the upstream's streams.

    Chunks are held back until the watcher is sure that they begin no loop, and then released to the
    client. An answer with no loop is released as it came. After a loop, the chunks of the retries
    are rebuilt so that they look like the rest of the first stream.
    """

    def __init__(self, route: Route, request: Body) -> None:
        self.route = route
        self.request = request
        self.is_streamed = route.is_streamed(request)
        self.metadata: Body = {}  # the id, the model and so on, from the first chunk
        self.is_looping = False  # whether the stream that is being read has looped
        self.was_cut = False  # whether any stream of this answer has looped
        self.gave_up = False
        self.finish_reason: str | None = None
        self._prompt = _all_text(request.get("messages") or request.get("prompt"))
        self._watcher = Watcher(self._prompt)
        self._part: Part | None = None  # the part of the answer that the watcher is reading
        self._held: deque[tuple[Chunk, int]] = deque()  # each with the offset where its text ends
        self._cut = 0  # the offset at which the watched part was last cut
        self._usage: tuple[int, int] | None = None
        self._clear_output()

    def _clear_output(self) -> None:
        self.kept = dict.fromkeys(FIELDS, "")  # the text that has been released, for each part
        self._kept_chunks = 0
        self._prefilled = 0  # how many kept tokens the upstream read as a part of its prompt
        self._unsent: list[bytes] = []  # the released events, for a client that streams
        self._merged: Body = {}  # the released chunks as one object, for a client that does not
        self._has_role = False

    @property
    def rewinds(self) -> int:
        return self._watcher.rewinds

    @property
    def can_rewind(self) -> bool:
        return self._watcher.can_rewind

    @property
    def client_has_text(self) -> bool:
        """Whether some text has been streamed to the client, so that it cannot be taken back."""
        return self.is_streamed and any(self.kept.values())

    @property
    def kept_tokens(self) -> int:
        """The estimated number of tokens accepted so far. The exact count comes only at the end."""
        size = len("".join(self.kept.values()).encode(errors="replace"))
        return max(self._kept_chunks, size // BYTES_A_TOKEN)

    def add_chunk(self, chunk: Chunk) -> None:
        """Checks the upstream's next chunk for a loop, and releases the text that is now safe."""
        if not self.metadata:
            self.metadata = {key: chunk.data[key] for key in METADATA_FIELDS if key in chunk.data}
        if chunk.part and chunk.part != self._part:  # The model has ended the last part by itself.
            self._release_all()
            self._part = chunk.part
            self._watcher = Watcher(self._prompt, self.rewinds)
        watcher = self._watcher
        if len(watcher.text) > LONGEST_ANSWER:
            raise UpstreamError(f"The answer is longer than {LONGEST_ANSWER:,} characters.")
        cut = watcher.feed(chunk.text)
        if cut is None and chunk.finish_reason and not self.finish_reason:
            cut = watcher.finish(cut_off=chunk.finish_reason in CUT_OFF)
        self.finish_reason = self.finish_reason or chunk.finish_reason
        if self.was_cut:
            self._usage = chunk.usage() or self._usage
        if chunk.part or not self.was_cut:  # After a cut, `send_ending` writes the last chunks.
            self._held.append((chunk, len(watcher.text)))
        if cut is not None:
            self._cut_at(cut)
        elif self.finish_reason or len(self._held) > MOST_HELD_CHUNKS:
            self._release_all()
        elif self._part != "arguments":  # A tool call is held whole, so that none arrives broken.
            self._release_until(watcher.safe_until)

    def handle_early_end(self, error: UpstreamError) -> None:
        """Handles a stream that broke off, by releasing the buffered text and raising `error`.

        If the last few tokens were all the same, it treats them as a loop and raises nothing.
        """
        latest = [chunk.text.strip() for chunk, _ in self._held][-EQUAL_CHUNKS:]
        if len(latest) == EQUAL_CHUNKS and len(set(latest)) == 1:
            return self._cut_at(self._watcher.cut_before(len(self._watcher.text)))
        if self._part != "arguments":
            self._release_all()
        raise error

    def _cut_at(self, cut: int) -> None:
        """Ends the answer at the character offset `cut`, where a loop begins.

        The text before that offset is released. A tool call that loops is dropped entirely.
        """
        if self._part == "arguments":
            cut = 0
        else:
            self._release_until(cut)
            chunk, end = self._held[0] if self._held else (None, 0)
            # The cut may fall inside a chunk.
            if chunk and (text := chunk.text[: max(0, cut - end + len(chunk.text))]):
                self._release(self._new_chunk({chunk.field: text}))
        self._held.clear()
        self._cut = cut
        self.is_looping = True
        self.was_cut = True
        self.finish_reason = None

    def rewind(self, from_start: bool) -> None:
        """Resets the state for a retry after a loop.

        The retry continues the text before the loop, or starts over if `from_start` is true.
        """
        if from_start and not self.is_streamed:  # A stream restarts only if it has kept nothing.
            self._clear_output()
        self._watcher.rewind(0 if from_start else self._cut)
        self._prefilled = self.kept_tokens
        self._usage = None
        self.is_looping = False

    def send_ending(self) -> None:
        """Sends the final chunks of an answer from which a loop was cut.

        They hold the finish reason, the number of retries, and a usage that omits the dropped
        tokens. If the answer still loops, the reason is "length", so that the client sees it as
        incomplete. The usage then has 0 prompt tokens, because no stream reported their number.
        """
        self.gave_up = self.is_looping
        read, written = self._usage or (0, 0)
        written = self.kept_tokens if self.gave_up else written + self._prefilled
        usage = self.route.usage(max(0, read - self._prefilled), written)
        report = {"tokenwheel": {"rewinds": self.rewinds, "gave_up": self.gave_up}}
        last = self.route.chunk(self.metadata, {}, self.finish_reason or "length").data | report
        if self.route.is_ollama or not self.is_streamed:
            return self._send(Chunk(last | usage))
        self._send(Chunk(last))
        if (self.request.get("stream_options") or {}).get("include_usage"):
            self._send(Chunk(self.metadata | {"choices": []} | usage | report))
        self._send(Chunk({}, DONE))

    def pop_unsent(self) -> bytes:
        """Returns the events released since the last call, as bytes to stream to the client."""
        lines, self._unsent = self._unsent, []
        return b"".join(map(self.route.framed, lines))

    def response_body(self) -> bytes:
        return json.dumps(self.route.unstreamed(self._merged)).encode()

    def _release_all(self) -> None:
        self._release_until(len(self._watcher.text))

    def _release_until(self, offset: int) -> None:
        while self._held and self._held[0][1] <= offset:
            chunk, _ = self._held.popleft()
            if self.was_cut:
                chunk = self._new_chunk(chunk.written, chunk.choice.get("logprobs"))
            self._release(chunk)

    def _new_chunk(self, written: Body, logprobs: object = None) -> Chunk:
        """Builds a chunk with the first stream's id and model name, so clients see one stream."""
        role = {"role": "assistant"} if self.route.is_chat and not self._has_role else {}
        return self.route.chunk(self.metadata, role | written, logprobs=logprobs)

    def _release(self, chunk: Chunk) -> None:
        if chunk.part:
            self.kept[chunk.part] += chunk.text
            self._kept_chunks += 1
        self._has_role = self._has_role or "role" in chunk.delta
        self._send(chunk)

    def _send(self, chunk: Chunk) -> None:
        if self.is_streamed:
            self._unsent.append(chunk.line)
        else:
            merge_chunk(self._merged, chunk.data)


def _all_text(value: object) -> str:
    if isinstance(value, dict):
        value = [value.get("content"), value.get("text")]
    if isinstance(value, list):
        return "\n".join(map(_all_text, value))
    return value if isinstance(value, str) else ""
