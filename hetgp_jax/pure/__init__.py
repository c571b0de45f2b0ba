"""HetGP as pure functions of pytrees, which work under `jit`, `grad` and `vmap`.

`presets` holds our choices and the paper's. `model` has the bound and the predictive, and `step`
has `init` and `train_step`. `evidence` is what each row says of a trained model, and
`answering` is the program behind `predict`.
"""
