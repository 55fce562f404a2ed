"""The version. It stands apart, since the package itself lies above every layer."""

__version__ = "0.2.0"
