"""Extracts the spoken lines from SRT and WebVTT subtitles.

The libraries for these formats lose words. They drop a last line that is a number, text between
< and >, and cues whose times are punctuated as in the other format.
"""

import html
import itertools
import re

TIME = r"-?\d+(?::\d+){1,3}(?:[.,]\d+)?"
CUE_TIMES = re.compile(rf"\s*{TIME}\s*--?>\s*{TIME}")
WORD_TIME = re.compile(r"<\d[\d:.]+>")
STYLE = re.compile(
    r"</?(?:[ibusc]|ruby|rt)(?:\.[^\s<>]*)?>"  # tags that have at most a class
    r"|</?(?:font|span|v|lang)(?:[ .][^<>]*)?>"  # tags that have attributes or a speaker's name
    rf"|\{{\\[^{{}}]*\}}|{WORD_TIME.pattern}",
    re.IGNORECASE,
)
LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
COMMENT = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?:\s|$)")


def srt_text(markup: str) -> str:
    return "\n".join(_spoken(markup.split("\n"), named_cues=False))


def vtt_text(markup: str) -> str:
    blocks = [block.lstrip("\n") for block in markup.split("\n\n")]
    cues = [block for block in blocks if "-->" in block or not COMMENT.match(block)]
    lines = _spoken("\n\n".join(cues).split("\n"), named_cues=True)
    if WORD_TIME.search(markup):  # such captions roll up the screen, and repeat each line
        lines = [line for line, _ in itertools.groupby(lines)]
    return html.unescape("\n".join(lines))


def _spoken(lines: list[str], named_cues: bool) -> list[str]:
    starts = [at for at, line in enumerate(lines) if CUE_TIMES.match(line)]
    if not starts:
        raise ValueError("it has no cues")
    spoken = []
    for start, end in itertools.pairwise([*starts, len(lines)]):
        cue = lines[start + 1 : end]
        if end < len(lines) and _ends_in_label(cue, named_cues):
            cue.pop()
        spoken += LINE_BREAK.sub("\n", STYLE.sub("", "\n".join(cue))).split("\n")
    return [line.strip() for line in spoken if line.strip()]


def _ends_in_label(lines: list[str], named_cues: bool) -> bool:
    """Returns whether the last of `lines` is the next subtitle's number or name, not speech."""
    if not lines:
        return False
    is_number = lines[-1].strip("\ufeff \t").isdigit()  # joined files keep their byte-order marks
    return is_number or (named_cues and lines[-2:-1] == [""])
