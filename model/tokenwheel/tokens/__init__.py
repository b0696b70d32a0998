"""Turns documents into token ids, and records which text a model was trained on."""
