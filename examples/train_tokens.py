"""Train on packed token sequences, stop, and resume on the same data after the table has changed.

    python examples/train_tokens.py [TEXT_FILE] [--plot loss.png]

Each line of the file is a document, and its bytes are the tokens. The model predicts a token from
the one before it, in plain NumPy.

The data is stored in ./data, or on the server that FLIGHTD_SERVER names.
"""

import argparse
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

import flightd

Integers = npt.NDArray[np.int64]

NAME, TAG = "example.corpus", "example-run"
EOS = 256
EPOCHS = 3


def documents(path: Path | None) -> Iterator[npt.NDArray[np.uint8]]:
    if path:
        with path.open("rb") as lines:
            yield from (np.frombuffer(line, np.uint8) for line in lines)
        return
    rng = np.random.default_rng(0)
    words = [b"table", b"segment", b"sketch", b"key", b"array", b"chunk", b"piece", b"node"]
    for length in rng.integers(1, 40, 5000):
        yield np.frombuffer(b" ".join(rng.choice(words, length)), np.uint8)


def make_loader(db: flightd.Client) -> flightd.Loader[dict[str, Integers]]:
    """Full rows of 128 tokens, from the documents that were long enough when the tag was made."""
    corpus = db.table(NAME).snapshot(TAG).filter("len(tokens) > :least", least=4)
    return corpus.loader(16, pack=128, eos=EOS, dtype="int64", seed=1)


def train_step(logits: npt.NDArray[np.float64], batch: dict[str, Integers]) -> float:
    """Take one step of gradient descent, and return the loss in bits per token."""
    # A document's first token does not follow from the one before it.
    tokens, follows = batch["tokens"], batch["position_ids"][:, 1:] > 0
    pairs = np.zeros_like(logits)
    np.add.at(pairs, (tokens[:, :-1][follows], tokens[:, 1:][follows]), 1 / follows.sum())
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    logits -= 10 * (probabilities * pairs.sum(axis=1, keepdims=True) - pairs)
    return float(-(pairs * np.log2(probabilities)).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", nargs="?", type=Path, help="default: generated sentences")
    parser.add_argument("--plot", type=Path, help="draw the loss into this file")
    args = parser.parse_args()

    db = flightd.connect() if os.environ.get("FLIGHTD_SERVER") else flightd.open("./data")
    corpus = db.create_table(NAME, ({"tokens": row} for row in documents(args.text)), overwrite=True)
    corpus.tag(TAG, overwrite=True)
    print(corpus)

    loader, logits = make_loader(db), np.zeros((EOS + 1, EOS + 1))
    losses = [train_step(logits, batch) for batch in itertools.islice(loader, len(loader) // 2)]
    checkpoint = json.dumps(loader.state_dict())
    print(f"stopped at step {len(losses)}; deleted {corpus.delete('len(tokens) < 50'):,} documents meanwhile")

    loader, state = make_loader(db), json.loads(checkpoint)
    loader.load_state_dict(state)
    for epoch in range(state["epoch"], EPOCHS):
        loader.set_epoch(epoch)
        losses += [train_step(logits, batch) for batch in loader]
        print(f"epoch {epoch}: {np.mean(losses[-len(loader) :]):.2f} bits per token")
    corpus.untag(TAG)

    if args.plot:
        import matplotlib.pyplot as plt

        _, axes = plt.subplots(layout="constrained")
        axes.plot(losses)
        axes.axvline(state["step"], color="grey", linestyle=":", label="resumed")
        axes.set(xlabel="step", ylabel="loss (bits per token)", title="Training loss", ylim=(0, None))
        axes.legend()
        plt.savefig(args.plot)


if __name__ == "__main__":
    main()
