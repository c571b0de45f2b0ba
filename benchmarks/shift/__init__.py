"""Whether the uncertainty stays right when the inputs shift."""
