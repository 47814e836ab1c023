"""Each Python that the tests start runs this. A short one spends a fifth of its time on cycles."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)  # Python's exit would go through every object, several times.
