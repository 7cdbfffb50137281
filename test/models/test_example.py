"""examples/sentence_embeddings.py, with a tiny BERT and a token for each letter in place of the downloads."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import architectures

EXAMPLE = Path(__file__).parents[2] / "examples/sentence_embeddings.py"


def encode_batch(sentences):
    padded = [sentence.ljust(max(map(len, sentences)), "_") for sentence in sentences]
    return [
        SimpleNamespace(ids=[ord(c) % architectures.TOKENS for c in text], attention_mask=[int(c != "_") for c in text])
        for text in padded
    ]


def test_the_example_ranks_by_similarity_and_ignores_padding(tmp_path, monkeypatch, capsys):
    architectures.bert(tmp_path / "model.onnx")
    hub = SimpleNamespace(hf_hub_download=lambda _model, name: tmp_path / Path(name).name)
    tokenizer = SimpleNamespace(from_file=lambda _path: Mock(encode_batch=encode_batch))
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    monkeypatch.setitem(sys.modules, "tokenizers", SimpleNamespace(Tokenizer=tokenizer))

    def ranking(*sentences):
        monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "the query", *sentences])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return capsys.readouterr().out.splitlines()[1:]

    first, second = ranking("xyzzy", "the query")
    assert first == " 1.000  the query"
    assert second in ranking("xyzzy", "a much longer sentence, to which the others are padded")
