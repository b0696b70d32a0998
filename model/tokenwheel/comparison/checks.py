"""Questions with known answers, which show whether a change of settings does harm."""

import dataclasses

from tokenwheel.comparison.experiment import Case, Experiment
from tokenwheel.comparison.prompts import Prompt, as_chat, fitted
from tokenwheel.comparison.result import Cure, Harm
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import spec_of
from tokenwheel.measures.answers import is_right
from tokenwheel.measures.continuations import Continuation

MOST_CHECKS = 10
# A penalty works against any token that has stood before, so most of these ask for a copy.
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
    """Answers that are right with the present setting: to the user's questions, or else to ours."""

    def __init__(
        self, part: Experiment, present: Sampling, texts: list[Continuation], record: Cure
    ) -> None:
        self.part = part
        self.record = record
        if self.apply_to(part) and not any(prompt.answers for prompt in part.prompts):
            ours = [as_chat(Prompt(text, answers=(QUESTIONS[text],)), None) for text in QUESTIONS]
            prompts = fitted(part.model, ours, part.writer.length, part.progress)
            self.part = dataclasses.replace(part, prompts=prompts, samples=1, match="words")
            texts = self._write(self.part.cases(), present)
        self.right = list(filter(self._is_right, texts))[:MOST_CHECKS]
        record.checks = len(self.right)

    @staticmethod
    def apply_to(part: Experiment) -> bool:
        """A model that is asked to continue a text may not know how to answer our questions."""
        return any(prompt.messages or prompt.answers for prompt in part.prompts)

    def survive(self, sampling: Sampling) -> bool:
        """Says whether all the answers stay right. If one does not, the cure's record shows it."""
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
        self.record.requests += len(cases)
        return self.part.write(cases, sampling, lambda share: None) if cases else []

    def _is_right(self, text: Continuation) -> bool:
        return is_right(text.text, self.part.prompts[text.prompt].answers, self.part.match)
