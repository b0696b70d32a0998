"""The public functions. They check their arguments, and the layers below do the work.

Each one imports what it needs when it is called, so that work that needs no model, such as
measuring texts from a file, never loads torch.
"""
