"""Accuracy, guard bands and offline compilation. Needs torch and triton."""
