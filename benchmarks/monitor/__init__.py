"""The monitors on clean, shifted and ordered streams, beside the drift detectors in common use.

The `workers` run in environments with no JAX, and import this file, so it imports nothing.
"""
