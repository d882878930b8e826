"""The exercises on the command line. browser/grading.py does the grading, as in the page."""
