"""Where programs run.

`devices` divides rows among the devices and processes of a mesh, and `compiling` holds XLA's
options for a CPU.
"""
