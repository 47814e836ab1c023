"""Several ways to write one computation, side by side."""
