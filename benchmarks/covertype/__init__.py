"""The study `covertype`: CUPID finds a sigmoid MLP's errors on a table of forest cover."""
