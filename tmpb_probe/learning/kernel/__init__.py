"""All that knows numba's internals."""
