"""Texts with topics, the ways in which people spoil them, and MiniLM's embeddings of them."""

import functools
import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import locate, r_packages

Fault = Callable[[str, np.random.Generator], str]

TOPICS = ["computers", "politics", "science", "work", "art", "men-women", "startrek", "sports"]
TOPICS += ["food", "law"]
MEDIA = ("Etching", "Screenprint", "Photograph", "Lithograph", "Oil paint", "Digital", "Video")
_ENCODER, _TOKENS, _BATCH = "sentence-transformers/all-MiniLM-L6-v2", 48, 64


def quotations(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The sayings of the `fortune` program, and the number of each one's file among `TOPICS`."""
    topics = {
        " ".join(saying.split()): number
        for number, topic in enumerate(TOPICS)
        for saying in locate(folder, f"fortunes/{topic}").read_text("utf-8").split("\n%\n")
        if saying.strip()
    }
    return np.array(list(topics), object), np.array(list(topics.values()))


def artworks(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Tate's works as "title, by artist", the number of each among `MEDIA`, and its year."""
    table = r_packages.read(folder, "modeldata", "tate_text").dropna()
    table["text"] = table["title"].astype(str) + ", by " + table["artist"].astype(str)
    table["medium"] = table["medium"].astype(str).str.extract(f"^({'|'.join(MEDIA)})")
    table = table.dropna().drop_duplicates("text")
    labels = table["medium"].map(MEDIA.index).to_numpy(int)
    return table["text"].to_numpy(object), labels, table["year"].to_numpy()


def embedded(texts: Sequence[str], cache: Path) -> np.ndarray:
    """(N, 384) of unit length, computed once and kept in `cache`."""
    digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()
    path = cache / "embeddings" / f"{digest[:16]}.npy"
    if not path.exists():
        by_length = np.argsort([len(text) for text in texts])
        batches = np.array_split(by_length, -(-len(texts) // _BATCH))
        found = np.concatenate([_encoded([texts[row] for row in rows]) for rows in batches])
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, found[np.argsort(by_length)])
    return np.load(path)


@functools.cache
def _encoder() -> tuple[Any, Any]:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(_ENCODER)
    return tokenizer, transformers.AutoModel.from_pretrained(_ENCODER).eval()


def _encoded(texts: list[str]) -> np.ndarray:
    import torch

    tokenizer, network = _encoder()
    batch = tokenizer(texts, padding=True, truncation=True, max_length=_TOKENS, return_tensors="pt")
    with torch.no_grad():
        tokens = network(**batch).last_hidden_state * batch["attention_mask"][..., None]
    return torch.nn.functional.normalize(tokens.sum(1)).numpy()


def _typos(text: str, rng: np.random.Generator, share: float) -> str:
    letters = list(text)
    for place in np.flatnonzero(rng.random(len(text)) < share):
        letters[place] = chr(rng.integers(ord("a"), ord("z") + 1))
    return "".join(letters)


def _cut_short(text: str, rng: np.random.Generator) -> str:
    return text[: min(len(text) // 2, 60)]


def _words_lost(text: str, rng: np.random.Generator) -> str:
    return " ".join(word for word in text.split() if rng.random() > 0.3)


def _shuffled(text: str, rng: np.random.Generator) -> str:
    return " ".join(rng.permutation(text.split()[:36]))


SEEN: dict[str, Fault] = {
    "few typos": functools.partial(_typos, share=0.03),
    "many typos": functools.partial(_typos, share=0.12),
    "cut short": _cut_short,
    "words lost": _words_lost,
    "words shuffled": _shuffled,
}
UNSEEN: dict[str, Fault] = {
    "a greeting": lambda text, rng: f"Hi all, forwarding this from my phone, see below: {text}",
    "markup": lambda text, rng: f'<p class="x"><b>{text}</b></p>',
    "vowels lost": lambda text, rng: re.sub(r"\B[aeiou]", "", text),
    "spaces lost": lambda text, rng: re.sub(" ", lambda _: " " * int(rng.random() < 0.5), text),
}
