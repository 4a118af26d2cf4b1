"""Keras Tuner searches, over whatever cost function they are handed."""
