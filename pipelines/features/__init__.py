"""Feature maps as Keras layers. `catalogue` describes them without importing TensorFlow."""
