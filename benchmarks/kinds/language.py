"""Two pretrained transformers, run in PyTorch as far as their last layer, as the guide does."""

import functools
from pathlib import Path
from pydoc_data import topics

import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import LogisticRegression

import cupid_jax as cupid
from benchmarks.data import r_packages
from benchmarks.kinds.scoring import Case, dealt

_PASSAGES, _PASSAGE_TOKENS, _REVIEW_TOKENS, _BATCH = 400, 32, 48, 50


def next_token(folder: Path, seed: int) -> Case:
    """DistilGPT2, with its 50,257 tokens, on passages of Python's language reference."""
    import torch
    import transformers

    name = "distilbert/distilgpt2"
    paragraphs = dict.fromkeys(
        " ".join(part.split()) for text in topics.topics.values() for part in text.split("\n\n")
    )
    encoded = transformers.AutoTokenizer.from_pretrained(name)(list(paragraphs))["input_ids"]
    tokens = np.array([ids[: _PASSAGE_TOKENS + 1] for ids in encoded if len(ids) > _PASSAGE_TOKENS])
    tokens = np.random.default_rng(0).permutation(tokens)[:_PASSAGES]
    network = transformers.AutoModel.from_pretrained(name).eval()
    with torch.no_grad():
        batches = torch.tensor(tokens[:, :-1]).split(_BATCH)
        x = np.concatenate([network(batch).last_hidden_state for batch in batches])
    embedding = jnp.asarray(network.wte.weight.detach().numpy().T)
    parts = cupid.split(lambda m: m @ embedding, x[:2], "input")
    return Case(parts, "classification", *dealt(x, tokens[:, 1:], (150, 275), seed))


def reviews(folder: Path, seed: int) -> Case:
    """Whether a review of food gave five stars: one logit, on MiniLM's sentence embedding."""
    train, held, test = dealt(*_embedded_reviews(folder), (1500, 3000), seed)
    head = LogisticRegression(C=3, max_iter=500).fit(*train)
    weight, bias = jnp.asarray(head.coef_[0]), float(head.intercept_[0])
    parts = cupid.split(lambda m: m @ weight + bias, train[0][:2], "input")
    return Case(parts, "classification", train, held, test)


@functools.cache
def _embedded_reviews(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd
    import torch
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tables = (r_packages.read(folder, "modeldata", f"{p}_data") for p in ("training", "testing"))
    table = pd.concat(tables).drop_duplicates("review")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network, found = transformers.AutoModel.from_pretrained(name).eval(), []
    for start in range(0, len(table), _BATCH):
        texts = table["review"].iloc[start : start + _BATCH].tolist()
        batch = tokenizer(
            texts, padding=True, truncation=True, max_length=_REVIEW_TOKENS, return_tensors="pt"
        )
        with torch.no_grad():
            summed = (network(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(
                1
            )
        found.append(torch.nn.functional.normalize(summed).numpy())
    return np.concatenate(found), (table["score"] == "great").to_numpy(int)
