"""A log → the answers that a model wrote. Unlike a corpus's text, none is dropped in silence."""
