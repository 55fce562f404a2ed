"""Recordings as users hold them: their data, joined with the model that made it."""
