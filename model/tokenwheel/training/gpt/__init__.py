"""The parts of training that are specific to our own GPT."""
