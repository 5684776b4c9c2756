"""The version. A rule's conda environment runs this code uninstalled, and so without metadata."""

__version__ = "0.1.0"
