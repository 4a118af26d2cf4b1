"""One file per command: its options, its work from top to bottom, and what it prints."""
