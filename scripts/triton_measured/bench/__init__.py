"""GPU timing and ceilings. Needs torch, triton and a GPU."""
