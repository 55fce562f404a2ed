"""Users' torch code: the Recorder, a private copy of a module, and gradients by row."""
