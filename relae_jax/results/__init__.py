"""What training gives: a study's table of runs, and one run as a model."""
