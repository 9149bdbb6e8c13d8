"""Thread pools, cancellation and fork handling."""
