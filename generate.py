"""The same as `tokenwheel generate`."""

from tokenwheel.cli.main import main

if __name__ == "__main__":
    main("generate")
