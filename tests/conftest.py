import os

# Tests run side by side, and the networks in them are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
