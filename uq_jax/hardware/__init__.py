"""Where programs run.

`devices` divides rows among the devices and processes of a mesh, `compiling` holds XLA's
options for a CPU, and `threads` keeps BLAS off its cores.
"""
