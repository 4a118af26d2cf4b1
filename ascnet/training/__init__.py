"""Training: the one loop, and what runs it for each network, GAN, member and trial."""
