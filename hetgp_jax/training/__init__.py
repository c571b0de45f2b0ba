"""The training that `fit` does around `train_step`."""
