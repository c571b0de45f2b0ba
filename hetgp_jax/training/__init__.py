"""The training that `fit` does around `train_step`.

`plan` lists the settings of every step and says when to stop, `batches` gives each step its rows,
and `loop` takes the steps, backs off when they diverge, and keeps checkpoints. `finishing` then
finds where the data end, and hides the rows. `correction` says how much of the residual mean
is added.
"""
