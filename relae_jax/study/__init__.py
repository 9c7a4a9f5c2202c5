"""From settings to runs, and from runs to compile groups."""
