"""The commands, one file each. They import the library only when run, so that --help is quick."""

import time

STARTED = time.monotonic()  # --minutes counts from here, so that it covers importing torch
