"""The arithmetic of a training step: mixed-precision products, and the last layer with its errors."""
