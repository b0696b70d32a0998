"""The C kernels, which compute what gpt.py does. The tests hold the two equal.

`c/` has their source, `build` compiles it and `library` loads it. The other modules pass NumPy
arrays in, and none of them needs torch.
"""
