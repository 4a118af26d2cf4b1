"""Errors, progress, whole-file writes and limits. Nothing here is about audio."""
