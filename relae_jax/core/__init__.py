"""One run, as pure functions: the objective, its parts, and the step."""
