"""IOA's GAN augmentation: the networks, their training steps, and the accept-or-reject scheme."""
