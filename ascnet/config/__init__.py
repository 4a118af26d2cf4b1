"""What to train: settings, systems and presets, resolved for one corpus without TensorFlow."""
