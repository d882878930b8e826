"""The tracer of the interpreter, and what it finds. NumPy and Triton only."""
