"""A run folder: what it holds, and the metrics and the model that follow from that."""
