"""Applies a pretrained model's chat template, without letting a message inject special tokens."""

import re
import secrets
from typing import Any

from tokenwheel.errors import InputError, first_line
from tokenwheel.protocol import Messages


class ChatTemplate:
    """Encodes chat messages with the template of a transformers tokenizer.

    The token ids are those of `apply_chat_template`, with one exception. If a message contains the
    text of a special token, such as <|im_end|>, that is encoded as ordinary text.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        self.special_tokens = tuple(token.content for token in added if token.special)
        self.special = re.compile("|".join(map(re.escape, self.special_tokens)))

    def __call__(self, messages: Messages) -> list[int]:
        """Returns the token ids of the prompt that asks for the assistant's next message."""
        # This marker is inserted into each special token that a message contains. The rendered
        # chat is then split at the markers, so the tokenizer never sees such a token whole.
        cut = secrets.token_hex(16)

        def broken_up(text: str) -> str:
            return self.special.sub(lambda found: found[0][0] + cut + found[0][1:], text)

        marked = [{key: broken_up(text) for key, text in each.items()} for each in messages]
        try:
            chat = self.tokenizer.apply_chat_template(
                marked, add_generation_prompt=True, tokenize=False
            )
        except Exception as error:  # a template is a program, and may raise anything
            raise InputError(
                f"The model's chat template refuses these messages ({first_line(error)}). "
                "Change their roles or their order."
            ) from error
        first, *others = chat.split(cut)
        ids = self._encode(first)
        # SentencePiece adds a space at the start of a text. To avoid that, each later part is
        # encoded after a newline, whose tokens are then dropped.
        lead = len(self._encode("\n"))
        for part in others:
            ids += self._encode("\n" + part)[lead:]
        return ids

    def text_of(self, messages: Messages) -> str:
        """Returns a whole conversation as one text, for training or scoring."""
        for token in self.special_tokens:
            if any(token in message["content"] for message in messages):
                raise ValueError(f"a message spells its special token {token}")
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False))

    def _encode(self, text: str) -> list[int]:
        return list(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=False)
        )
