"""The hooks for the search. As with hooks.py, the code is in the package."""

from triton_measured.pages.search import *  # noqa: F403
