"""What the guard does to a real engine's answers, and how many streams it can carry."""
