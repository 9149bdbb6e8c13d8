"""Qdrant's engine, running in this process on one directory."""
