"""The same as `tokenwheel compare`."""

from tokenwheel.cli.main import main

if __name__ == "__main__":
    main("compare")
