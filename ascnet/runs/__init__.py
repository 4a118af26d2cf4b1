"""A run folder: training members into it, and reading results and a model out of it."""
