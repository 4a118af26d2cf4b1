"""Training: the one loop, and what runs it for each network, member and fold."""
