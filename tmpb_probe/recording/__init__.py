"""The recording format: its schema, writer and reader."""
