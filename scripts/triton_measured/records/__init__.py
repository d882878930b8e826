"""What was measured, and whether it still describes the files. Standard library only."""
