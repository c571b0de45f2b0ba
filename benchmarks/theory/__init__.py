"""The study `theory`: the statements of CUPID's Appendix B, measured on small classifiers."""
