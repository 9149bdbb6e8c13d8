"""The cache directory, text decoding and path checks."""
