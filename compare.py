"""The same as `tokenwheel compare`, with this checkout's code, whatever is installed."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent / "model"))
    from tokenwheel.cli.main import main

    main("compare")
