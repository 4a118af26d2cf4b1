"""A finished model: opening it, running it over recordings, and writing what it says."""
