"""The training that `fit` does around `train_step`.

`data` is the checked rows, and `schedule` decides the learning rate and when to stop. `batches`
caches the activations and gives each step its rows, and `loop` takes the steps. `resuming` tells
whether a checkpoint is this fit's. `windows` cuts rows short for a large vocabulary.
"""
