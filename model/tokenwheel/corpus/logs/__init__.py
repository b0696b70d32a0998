"""Finds the answers that a model wrote in a log, and reports everything that it leaves out."""
