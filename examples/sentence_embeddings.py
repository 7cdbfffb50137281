"""Ranks sentences by how close their meaning is to a query's, with MiniLM from the Hugging Face hub.

pip install huggingface_hub tokenizers
python examples/sentence_embeddings.py [QUERY SENTENCE...]
"""

import sys

import jitfuse
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
EXAMPLE = [
    "How do I make my program run faster?",
    "The cat slept on the warm windowsill.",
    "Profile the code, then optimize its hottest loop.",
    "She ran the marathon in under three hours.",
]


def embed(sentences: list[str]) -> NDArray[np.float32]:
    """A unit vector for each sentence: the direction of the sum of its tokens' states."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest sentence: the program takes any batch and length
    encoder = jitfuse.load(hf_hub_download(MODEL, "onnx/model.onnx"))

    encodings = tokenizer.encode_batch(sentences)
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    states = encoder(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
    sums: NDArray[np.float32] = np.sum(states, axis=1, where=mask[..., None] == 1)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return sums


def main() -> None:
    query, *sentences = sys.argv[1:] or EXAMPLE
    vectors = embed([query, *sentences])
    print(query)
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences, strict=True), reverse=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
