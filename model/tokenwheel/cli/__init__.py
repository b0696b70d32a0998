"""The command line. A command imports the library only when it runs, so that --help is quick."""

import time

STARTED = time.monotonic()  # --minutes counts from here, so that it includes importing torch.
