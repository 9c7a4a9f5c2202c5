"""The machine that the program runs on: its files, cores, devices and memory, and what tracing tells."""
