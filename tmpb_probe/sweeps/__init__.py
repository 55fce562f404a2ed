"""Grids of runs, split into shards that can be resumed."""
