"""IOA's GAN augmentation: the networks and their training steps."""
