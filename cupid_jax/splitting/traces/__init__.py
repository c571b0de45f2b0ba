"""From a model to a graph that can be cut and run again.

A private copy of the model (`copies`) has its layers marked (`marks`) and is traced on one example
(`tracing`) into a flat graph (`graphs`). `replay` runs any part of that graph on a batch.
"""
