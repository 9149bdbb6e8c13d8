"""Measure how often the first hits contain the answer, on real manuals and source code."""
