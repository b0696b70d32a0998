"""Prompts on which nothing in the guard was tuned. A language model wrote them."""

import json
from pathlib import Path

LOOP_PROMPTS = Path(__file__).parents[2] / "data" / "loop-prompts.jsonl"
OTHERS = [
    "Why is the sky blue?",
    "Explain what a mortgage is to a teenager.",
    "Write a short email that asks a landlord to fix a dripping tap.",
    "How do I boil an egg?",
    "Write a Python function that reverses a string.",
    "Tell me a short story about a robot who finds a garden.",
    "What are the main differences between cats and dogs as pets?",
    "Describe the water cycle.",
    "Give me three tips for a job interview.",
    "What caused the First World War?",
    "Write a product description for a wool blanket.",
    "How does a bicycle's gear work?",
    "Plan a weekend in Lisbon.",
    "Write a JSON object that describes a book, with its title, author and year.",
    "What is the difference between weather and climate?",
    "Write a thank-you note to a teacher.",
    "Translate to French: The train leaves at nine and arrives at noon.",
    "Write a chant for a football crowd.",
    "List 30 names for a hamster.",
    "Name 25 rivers in India.",
    "Give me 20 words that rhyme with window.",
    "Write a folk song about a miller's daughter.",
    "List 25 synonyms for quick.",
    "Write a week's training plan for a runner.",
    "List 30 slogans for a shoe shop.",
    "Write a poem about the sea in ten stanzas.",
    "Name 30 vegetables.",
    "Write a dialogue between two old friends at a bus stop.",
    "List 20 questions to ask on a first date.",
    "Count from one to forty in words.",
]


def prompts() -> list[str]:
    """The policy was tuned on the first, third, fifth… loop prompts, so these are the others."""
    lines = LOOP_PROMPTS.read_text("utf-8").splitlines()[1::2]
    return [json.loads(line)["prompt"] for line in lines] + OTHERS
