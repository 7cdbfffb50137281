"""BERT, GPT-2 and Llama against ONNX Runtime, and what their plans must not waste."""

import re
import subprocess
import sys

import architectures
import jitfuse
import numpy as np
import pytest

from bench.models.inputs import model_inputs
from bench.peers.adapters.onnxruntime import open_session
from bench.peers.case import require_close
from bench.peers.source import as_tuple

TOLERANCE = 1e-4
decoders = pytest.mark.parametrize("model", ["gpt2", "llama"], indirect=True)


class Model:
    def __init__(self, path):
        self.path, self.program, self.oracle = path, jitfuse.load(path, threads=1), open_session(path, threads=1)

    def run(self, *sizes):
        inputs = model_inputs(self.path, *sizes)
        results = as_tuple(self.program(**inputs))
        for ours, theirs in zip(results, self.oracle.run(None, inputs), strict=True):
            require_close(ours, theirs, TOLERANCE)
        return results


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    paths = {name: tmp_path_factory.mktemp(name) / "model.onnx" for name in ("bert", "gpt2", "llama")}
    for name, path in paths.items():
        getattr(architectures, name)(path)
    return {name: Model(path) for name, path in paths.items()}


@pytest.fixture(params=["bert", "gpt2", "llama"])
def model(models, request):
    return models[request.param]


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 16), (2, 5), (3, 37)])
def test_one_program_runs_every_shape(model, batch, length):
    model.run(batch, length)


@decoders
@pytest.mark.parametrize(("batch", "length", "past"), [(1, 1, 20), (3, 6, 11)])
def test_a_decoder_continues_from_its_cache(model, batch, length, past):
    model.run(batch, length, past)


@decoders
def test_decoding_token_by_token_gives_the_whole_sequence(model):
    prompt, length = 16, 20
    ids, mask, *past = model_inputs(model.path, 1, length).values()
    steps = []
    for start, end in zip([0, *range(prompt, length)], range(prompt, length + 1), strict=True):
        logits, *past = model.program(ids[:, start:end], mask[:, :end], *past)
        steps.append(logits)
    require_close(np.concatenate(steps, axis=1), model.run(1, length)[0], TOLERANCE)


def test_threads_change_no_bit(model):
    two = jitfuse.load(model.path, threads=2)(**model_inputs(model.path, 3, 37))
    for ours, theirs in zip(as_tuple(two), model.run(3, 37), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("batch", "length"), [(1, 512), (2, 301)])
def test_attention_never_stores_its_scores(model, batch, length):
    model.run(batch, length)
    assert model.program.counter("intermediate_bytes") < batch * architectures.HEADS * length**2 * 4


@pytest.mark.parametrize("sizes", [(1, 1, 20), (3, 37, 11)])
def test_no_kernel_only_joins_or_repeats_heads(model, sizes):
    model.run(*(sizes if len(model.program.outputs) > 1 else sizes[:2]))
    kernels = [line for line in model.program.explain().splitlines() if line.startswith("kernel")]
    ops = [set(re.findall(r"= (\w+)", kernel)) for kernel in kernels]
    assert {"Softmax", "MatMul"} <= set.union(*ops)
    assert not [each for each in ops if {"Reshape"} <= each <= {"Reshape", "Transpose", "Expand", "Unsqueeze"}]


def test_new_lengths_compile_nothing(model):
    # Classes begin past one vector, where a tail without masks is costly, and where rows outgrow a tile.
    for length in (16, 17, 31, 33, 128, 208):
        model.run(1, length)
    before = jitfuse.counter("kernels_compiled")
    for length in (19, 24, 29, 64, 100, 200):
        model.run(1, length)
    assert jitfuse.counter("kernels_compiled") == before


@decoders
def test_a_growing_cache_compiles_nothing(model):
    for past in (16, 33, 128):
        model.run(1, 1, past)
    before = jitfuse.counter("kernels_compiled")
    for past in (17, 31, 63, 64, 200):
        model.run(1, 1, past)
    assert jitfuse.counter("kernels_compiled") == before


def test_a_warm_disk_cache_generates_no_code(models, tmp_path):
    script = """if True:
        import sys, jitfuse, numpy
        jitfuse.load(sys.argv[1], cache_dir=sys.argv[2])(*[numpy.ones((1, 16), "int64")] * 3)
        print(jitfuse.counter("kernels_compiled"), jitfuse.counter("kernels_from_disk"))"""
    cold, warm = (subprocess.check_output([sys.executable, "-c", script, models["bert"].path, tmp_path]) for _ in "12")
    compiled, loaded = map(int, cold.split())
    assert (compiled > 0, loaded) == (True, 0)
    assert list(map(int, warm.split())) == [0, compiled]


def test_a_token_outside_the_vocabulary_is_an_error(model):
    inputs = model_inputs(model.path, 1, 16)
    inputs["input_ids"][0, 9] = 12345
    with pytest.raises(IndexError, match=r"Gather.*12345"):
        model.program(**inputs)
