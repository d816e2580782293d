"""The release number, apart from the package's exports, so that any layer may import it."""

VERSION = "0.3.0"
