"""One answer on its way to the client: what is held back, what is passed on, and how it ends."""

import json
from collections import deque

from tokenwheel.decoding.rewind.policy import Watcher
from tokenwheel.guard.upstream import UpstreamError
from tokenwheel.guard.wire import DONE, FIELDS, IDENTIFYING_FIELDS, Body, Chunk, Part, Route, join

MOST_HELD_CHUNKS = 20_000
LONGEST_ANSWER = 4_000_000  # characters
BYTES_A_TOKEN = 4  # for a server that puts several tokens into one chunk
CUT_OFF = "length", "repetition"
EQUAL_CHUNKS = 20  # Ollama breaks off an answer after about 30 equal tokens.


class Answer:
    def __init__(self, route: Route, request: Body) -> None:
        self.route = route
        self.request = request
        self.is_streamed = route.is_streamed(request)
        self.head: Body = {}  # the id, model and so on, from the first chunk
        self.looped = False  # The upstream's present answer has looped, and is to be dropped.
        self.is_touched = False
        self.gave_up = False
        self.finish: str | None = None
        self._prompt = _all_text(request.get("messages") or request.get("prompt"))
        self._watcher = Watcher(self._prompt)
        self._part: Part | None = None  # the one that is being watched
        self._held: deque[tuple[Chunk, int]] = deque()  # each with the offset of its end
        self._cut = 0  # where the watched part was last cut
        self._usage: tuple[int, int] | None = None
        self._forget()

    def _forget(self) -> None:
        self.kept = dict.fromkeys(FIELDS, "")  # the text that has been passed on, by its part
        self._kept_chunks = 0
        self._prefilled = 0  # how many kept tokens the upstream read as a part of its prompt
        self._unsent: list[bytes] = []
        self._joined: Body = {}
        self._has_role = False

    @property
    def rewinds(self) -> int:
        return self._watcher.rewinds

    @property
    def can_rewind(self) -> bool:
        return self._watcher.can_rewind

    @property
    def is_seen(self) -> bool:
        return self.is_streamed and any(self.kept.values())

    @property
    def kept_tokens(self) -> int:
        """An estimate, because a stream does not count its tokens until it ends."""
        size = len("".join(self.kept.values()).encode(errors="replace"))
        return max(self._kept_chunks, size // BYTES_A_TOKEN)

    def take(self, chunk: Chunk) -> None:
        """Takes the upstream's next chunk, and passes on what has become safe."""
        self.head = self.head or {k: chunk.data[k] for k in IDENTIFYING_FIELDS if k in chunk.data}
        if chunk.part and chunk.part != self._part:  # The model has left the last part by itself.
            self._pass_all()
            self._part = chunk.part
            self._watcher = Watcher(self._prompt, self.rewinds)
        watcher = self._watcher
        if len(watcher.text) > LONGEST_ANSWER:
            raise UpstreamError(f"The answer is longer than {LONGEST_ANSWER:,} characters.")
        cut = watcher.feed(chunk.text)
        if cut is None and chunk.finish and not self.finish:
            cut = watcher.finish(cut_off=chunk.finish in CUT_OFF)
        self.finish = self.finish or chunk.finish
        if self.is_touched:
            self._usage = chunk.usage() or self._usage
        if chunk.part or not self.is_touched:  # A touched answer gets its ending from `close`.
            self._held.append((chunk, len(watcher.text)))
        if cut is not None:
            self._cut_at(cut)
        elif self.finish or len(self._held) > MOST_HELD_CHUNKS:
            self._pass_all()
        elif self._part != "arguments":  # A tool call is held whole, so that none arrives broken.
            self._pass_until(watcher.safe_until)

    def break_off(self, error: UpstreamError) -> None:
        """The stream has ended too early. That is an error, unless the engine cut a loop itself."""
        latest = [chunk.text.strip() for chunk, _ in self._held][-EQUAL_CHUNKS:]
        if len(latest) == EQUAL_CHUNKS and len(set(latest)) == 1:
            return self._cut_at(self._watcher.cut_before(len(self._watcher.text)))
        if self._part != "arguments":
            self._pass_all()
        raise error

    def _cut_at(self, cut: int) -> None:
        if self._part == "arguments":
            cut = 0
        else:
            self._pass_until(cut)
            chunk, end = self._held[0] if self._held else (None, 0)
            if chunk and (text := chunk.text[: max(0, cut - end + len(chunk.text))]):
                self._pass(self._rebuilt({chunk.field: text}))
        self._held.clear()
        self._cut = cut
        self.looped = True
        self.is_touched = True
        self.finish = None

    def rewind(self, afresh: bool) -> None:
        """Gets ready for the upstream's next try, which continues the kept text or replaces it."""
        if afresh and not self.is_streamed:  # A stream starts again only if it has kept nothing.
            self._forget()
        self._watcher.rewind(0 if afresh else self._cut)
        self._prefilled = self.kept_tokens
        self._usage = None
        self.looped = False

    def close(self) -> None:
        """Ends a touched answer. One that is still stuck ends as if it had hit the token limit."""
        self.gave_up = self.looped
        read, written = self._usage or (0, 0)
        written = self.kept_tokens if self.gave_up else written + self._prefilled
        usage = self.route.usage(max(0, read - self._prefilled), written)
        report = {"tokenwheel": {"rewinds": self.rewinds, "gave_up": self.gave_up}}
        last = self.route.chunk(self.head, {}, self.finish or "length").data | report
        if self.route.is_ollama or not self.is_streamed:
            return self._send(Chunk(last | usage))
        self._send(Chunk(last))
        if (self.request.get("stream_options") or {}).get("include_usage"):
            self._send(Chunk(self.head | {"choices": []} | usage | report))
        self._send(Chunk({}, DONE))

    def unsent(self) -> bytes:
        """Returns what a client that streams has not yet been sent."""
        lines, self._unsent = self._unsent, []
        return b"".join(map(self.route.framed, lines))

    def whole(self) -> bytes:
        return json.dumps(self.route.as_whole(self._joined)).encode()

    def _pass_all(self) -> None:
        self._pass_until(len(self._watcher.text))

    def _pass_until(self, offset: int) -> None:
        while self._held and self._held[0][1] <= offset:
            chunk, _ = self._held.popleft()
            if self.is_touched:
                chunk = self._rebuilt(chunk.written, chunk.choice.get("logprobs"))
            self._pass(chunk)

    def _rebuilt(self, written: Body, logprobs: object = None) -> Chunk:
        """Makes a chunk that belongs to the first answer's stream, whichever try it came from."""
        role = {"role": "assistant"} if self.route.is_chat and not self._has_role else {}
        return self.route.chunk(self.head, role | written, logprobs=logprobs)

    def _pass(self, chunk: Chunk) -> None:
        if chunk.part:
            self.kept[chunk.part] += chunk.text
            self._kept_chunks += 1
        self._has_role = self._has_role or "role" in chunk.delta
        self._send(chunk)

    def _send(self, chunk: Chunk) -> None:
        if self.is_streamed:
            self._unsent.append(chunk.line)
        else:
            join(self._joined, chunk.data)


def _all_text(value: object) -> str:
    """Returns the text of a prompt or of a list of messages."""
    if isinstance(value, dict):
        value = [value.get("content"), value.get("text")]
    if isinstance(value, list):
        return "\n".join(map(_all_text, value))
    return value if isinstance(value, str) else ""
