"""onnxtop's version. It is kept here, since asking the package's metadata is slow."""

VERSION = "0.2.0"
