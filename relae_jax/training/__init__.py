"""The trainer: the step's batching over runs and devices, and the loop over epochs."""
