"""Measure ranking quality on a BEIR-style data set."""
