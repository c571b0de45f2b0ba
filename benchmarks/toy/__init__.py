"""The study `toy`: CUPID's two scores along noisy curves, one with jumps and one with a gap."""
