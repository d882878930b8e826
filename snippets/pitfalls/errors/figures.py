"""What the pages show of these snippets and that needs no GPU."""

from triton_measured.spec import Recording, printed_by_check

to_on_one_checked = Recording("to_on_one.py", "check", "compiled", printed_by_check)
