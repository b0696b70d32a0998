"""The public functions. They check their arguments, and the layers below do the work.

No module here imports torch at its top, so work that needs no model never loads it.
"""
