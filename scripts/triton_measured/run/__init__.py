"""Running the checks and the timings, and making records of them."""
