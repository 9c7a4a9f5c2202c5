"""The trainer: one run's step, its batching over runs and devices, and the loop over epochs."""
