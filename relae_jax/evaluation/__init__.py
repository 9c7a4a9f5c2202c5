"""Scores for trained runs, and the classical baselines that they are compared with."""
