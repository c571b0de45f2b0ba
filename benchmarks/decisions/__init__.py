"""Where the truth is known: whether `deferral` keeps its bounds, and which `segments` are named."""
