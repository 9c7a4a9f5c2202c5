"""The machine that the program runs on: its files, cores and memory."""
