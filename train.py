"""The same as `tokenwheel train`."""

from tokenwheel.cli.main import main

if __name__ == "__main__":
    main("train")
