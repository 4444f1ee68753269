"""The package's version, which `pyproject.toml` also states."""

VERSION = "0.1.0"
