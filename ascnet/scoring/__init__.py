"""From members' scores to fused probabilities and metrics."""
