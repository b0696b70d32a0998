"""Weights as text, for an exported page. static/offline/weights.js reads them.

Float32 in base64 takes 5⅓ characters a weight, and float16 would move shares by more than 1e-4.
Three digits in base 90 give 19 bits, spread evenly over the range of the weight's own row.
"""

from typing import Any

import numpy as np

from tokenwheel.network.weights import Weights
from tokenwheel.protocol import Floats

# Printable ASCII, less what JSON or HTML would need escaped.
ALPHABET = bytes(byte for byte in range(ord("#"), ord("~") + 1) if byte not in b"<\\")
DIGITS = 3
MIDDLE = (len(ALPHABET) ** DIGITS - 1) // 2  # the level of a weight of 0


def _packed(weight: Floats) -> dict[str, Any]:
    rows = np.atleast_2d(weight).astype(np.float64)
    largest = np.abs(rows).max(axis=1)
    # Six significant digits keep the scales short. Rounded up, no weight is out of their range.
    scales = np.array([float(f"{1.00001 * (each or 1) / MIDDLE:.6g}") for each in largest])
    levels = np.rint(rows / scales[:, None]).astype(np.int64) + MIDDLE
    places = len(ALPHABET) ** np.arange(DIGITS)[::-1]
    digits = levels[..., None] // places % len(ALPHABET)
    letters = np.frombuffer(ALPHABET, np.uint8)[digits]
    return {"scales": scales.tolist(), "digits": letters.tobytes().decode()}


def packed_weights(weights: Weights) -> dict[str, Any]:
    return {
        "alphabet": ALPHABET.decode(),
        "length": DIGITS,
        "matrices": {name: _packed(weight) for name, weight in weights.items()},
    }
