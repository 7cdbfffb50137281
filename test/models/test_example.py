"""The Python examples, with tiny models and tokenizers in place of the downloads."""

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


def test_generating_in_one_cache_gives_the_tokens_of_a_growing_one(tmp_path, monkeypatch, capsys):
    """The next token is the sum of all before it, modulo 11, which the model can learn only from its cache."""
    path = tmp_path / "model.jit"
    path.write_text(
        "def f(ids: i64[1, S], past: i64[1, 2, P, 1]):\n"
        "    present = concat(past, tile(reshape(ids, [1, 1, -1, 1]), [1, 2, 1, 1]), axis=2)\n"
        "    return f32(iota([1, 11], axis=1) == sum(present[:, 1]) % 11), present\n"
    )
    tokenizer = Mock(encode=lambda _text: SimpleNamespace(ids=[1, 2]), token_to_id=lambda _name: 5)
    tokenizer.decode = lambda ids: "".join(f"<{token}>" for token in ids)
    monkeypatch.setitem(sys.modules, "huggingface_hub", Mock())
    monkeypatch.setitem(sys.modules, "tokenizers", Mock(Tokenizer=Mock(from_file=lambda _path: tokenizer)))
    monkeypatch.setattr(sys, "argv", ["generate.py", str(path)])
    runpy.run_path(str(EXAMPLE.with_name("generate.py")), run_name="__main__")
    assert capsys.readouterr().out.startswith("<3><6><1><2><4><8>\n[6 tokens, ")
