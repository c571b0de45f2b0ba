"""The plug-in as pure functions of pytrees, which work under `jit`, `grad` and `vmap`.

`scales` holds the units that it works in, and `presets` our choices and the paper's. `model` has
the forward pass, the loss and the scores, and `step` has `init` and `train_step`.
"""
