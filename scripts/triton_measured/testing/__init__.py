"""For a reader's own kernels: the checks and the timer that the site's files get.

matching.py tries the inputs that variants.py derives from an example (example.py). judging.py
runs one of them, agreement.py compares the results, and diagnosis.py explains a failure.
"""

from triton_measured.testing.matching import Report, assert_matches
from triton_measured.testing.timing import Timings, benchmark

__all__ = ["Report", "Timings", "assert_matches", "benchmark"]
