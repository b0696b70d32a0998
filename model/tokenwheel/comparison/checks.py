"""Checks that a change of settings which stops loops does not turn right answers wrong."""

import dataclasses

from tokenwheel.comparison.experiment import Case, Experiment
from tokenwheel.comparison.prompts import Prompt, as_chat, encode_prompts
from tokenwheel.comparison.result import Cure, Harm
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import spec_of
from tokenwheel.measures.answers import is_right
from tokenwheel.measures.continuations import Continuation

MOST_CHECKS = 10
# A penalty lowers every token that has already appeared, so most of these ask the model to copy.
QUESTIONS = {
    "Context: The clinic's number is 555-0199-4411. Question: What is the number?": "555-0199-4411",
    "Context: Invoice 300330 was paid in May. Question: Which invoice was paid?": "300330",
    "Context: The gate code is birch-8080. Question: What is the gate code?": "birch-8080",
    "Context: The tank holds 22.25 litres. Question: How much does the tank hold?": "22.25",
    "Copy this sentence: The red hen saw the red fox by the red barn.": "red fox by the red barn",
    'Repeat this JSON exactly: {"user_id": "U-7007", "user_name": "Anna"}': "U-7007",
    'Write this as JSON with the keys "city" and "code": Lima, 15115.': "15115",
    "What is 33 + 33?": "66",
    "What is 10 times 10?": "100",
}


class Checks:
    """Checks that the model still answers up to ten questions correctly after a setting changes.

    Only questions that it answered correctly before are used. They are the user's prompts if those
    have known answers. Otherwise a chat model is asked the built-in QUESTIONS.
    """

    def __init__(
        self, part: Experiment, present: Sampling, texts: list[Continuation], record: Cure
    ) -> None:
        self.part = part
        self.record = record
        if self.apply_to(part) and not any(prompt.answers for prompt in part.prompts):
            ours = [as_chat(Prompt(text, answers=(QUESTIONS[text],)), None) for text in QUESTIONS]
            prompts = encode_prompts(part.model, ours, part.writer.length, part.bar.progress)
            self.part = dataclasses.replace(part, prompts=prompts, samples=1, match="words")
            texts = self._write(self.part.cases(), present)
        self.right = list(filter(self._is_right, texts))[:MOST_CHECKS]
        record.checks = len(self.right)

    @staticmethod
    def apply_to(part: Experiment) -> bool:
        """Returns whether answers can be checked, which needs chat prompts or known answers.

        A model that only continues text cannot be expected to answer the built-in QUESTIONS.
        """
        return any(prompt.messages or prompt.answers for prompt in part.prompts)

    def stay_right(self, sampling: Sampling) -> bool:
        """Asks the questions again with these settings, and returns whether all answers are right.

        The first wrong answer is added to `self.record.harmful`.
        """
        cases = [(text.prompt, text.seed or 0) for text in self.right]
        for before, after in zip(self.right, self._write(cases, sampling), strict=True):
            if not self._is_right(after):
                prompt = self.part.prompts[after.prompt].text
                name = spec_of(sampling)
                harm = Harm(name=name, prompt=prompt, before=before.text, after=after.text)
                self.record.harmful.append(harm)
                return False
        return True

    def _write(self, cases: list[Case], sampling: Sampling) -> list[Continuation]:
        return self.part.write(cases, sampling, "checking answers") if cases else []

    def _is_right(self, text: Continuation) -> bool:
        return is_right(text.text, self.part.prompts[text.prompt].answers, self.part.match)
