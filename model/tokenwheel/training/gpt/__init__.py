"""What is particular to training our own network."""
