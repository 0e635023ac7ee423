"""Settings for all tests."""

import os

# Tests run in several processes, and OpenMP's idle threads would spin on the others' cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
