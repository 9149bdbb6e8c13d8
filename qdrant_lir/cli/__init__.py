"""The command line. It parses, calls `Index`, and prints."""
