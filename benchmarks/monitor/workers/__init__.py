"""Each rival package, called in its own environment on a file that `packages` writes."""
