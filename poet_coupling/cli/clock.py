"""When the command started."""

import time

STARTED = time.perf_counter()
