"""The release's version. Reading the installed package's metadata would slow every start."""

VERSION = "0.3.0"
