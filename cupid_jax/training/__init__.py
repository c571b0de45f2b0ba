"""The training that `fit` does around `train_step`.

`schedule` decides the learning rate and when to stop, `batches` which rows each step gets, and
`loop` takes the steps. `resuming` tells whether a checkpoint is this fit's.
"""
