"""The study folder and the model file. docs/storage.md describes both formats."""
