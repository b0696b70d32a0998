"""Runs `tokenwheel generate` with the code in this checkout, even if another copy is installed."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent / "model"))
    from tokenwheel.cli.main import main

    main("generate")
