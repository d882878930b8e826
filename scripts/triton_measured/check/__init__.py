"""`triton-measured check`: looking for faults in the kernels of a reader's own script.

One process runs the script, under the tracer (script.py, watch.py) and with a pretend card
(pretend_*.py), and packs up each distinct launch (launch_pickle.py). Others compile those for each
card (compiling.py). The command's own process only gathers what they send
(command.py, verdicts.py, text.py).
"""
