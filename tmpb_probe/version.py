"""The version. It stands apart, since the package itself lies above every layer."""

__version__ = "0.1.0"
