"""From a file to named columns of cells, with nothing yet interpreted, and back."""
