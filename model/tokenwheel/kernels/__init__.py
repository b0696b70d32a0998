"""The C kernels, which compute the same as the plain Python. backend.py says when they run.

`c/` has their source, `build` compiles it and `library` loads it. The other modules pass NumPy
arrays in, and only `fast_linear` needs torch.
"""
