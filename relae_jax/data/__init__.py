"""Readers, named data sets, preprocessing and folds."""
