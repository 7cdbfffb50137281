"""The formats of docs/weights.md: its code is the examples', and theirs gives what the formats' definitions do."""

import re
import struct
from pathlib import Path

import jitfuse
import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples.small_weights import NF4_LEVELS, nf4, q4_0, q4_0_by_integers, q8_0

ROOT = Path(__file__).parents[2]


def from_q8_0(block):
    scale, *codes = struct.unpack("<e32b", block)
    return [scale * code for code in codes]


def from_q4_0(block):
    scale, *pairs = struct.unpack("<e16B", block)
    return [scale * (pair % 16 - 8) for pair in pairs] + [scale * (pair // 16 - 8) for pair in pairs]


def from_nf4(block):
    scale, *pairs = struct.unpack("<f32B", block)
    return [scale * float(NF4_LEVELS[code]) for pair in pairs for code in divmod(pair, 16)]


# The example, its other arguments, the definition, the scale's dtype and a block's bytes.
FORMATS = {
    "Q8_0": (q8_0, [], from_q8_0, np.float16, 34),
    "Q4_0": (q4_0, [], from_q4_0, np.float16, 18),
    "NF4": (nf4, [NF4_LEVELS], from_nf4, np.float32, 36),
}


def widened(blocks, definition):
    return np.array([[weight for block in row for weight in definition(block.tobytes())] for row in blocks])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("rows", "outputs", "count"), [((), 5, 1), ((1,), 70, 6), ((3,), 33, 3), ((2, 21), 50, 5)])
def test_a_format_gives_its_definition(name, rows, outputs, count):
    function, others, definition, dtype, size = FORMATS[name]
    random = np.random.default_rng(outputs)
    blocks = random.integers(0, 256, (outputs, count, size), np.uint8)
    blocks[..., : dtype().itemsize] = random.standard_normal((outputs, count, 1)).astype(dtype).view(np.uint8)
    weights = widened(blocks, definition)
    x = random.standard_normal((*rows, weights.shape[1]), np.float32)
    wanted = x @ weights.T
    for run in function, jitfuse.jit(function):
        assert_allclose(run(x, blocks, *others), wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(("rows", "outputs", "count"), [(1, 70, 6), (21, 33, 3)])
def test_integers_give_the_definition_on_inputs_that_8_bits_hold(rows, outputs, count):
    random = np.random.default_rng(outputs)
    blocks = random.integers(0, 256, (outputs, count, 18), np.uint8)
    blocks[..., :2] = random.standard_normal((outputs, count, 1)).astype(np.float16).view(np.uint8)
    x = random.integers(-127, 128, (rows, count, 32)).astype(np.float32)
    x[..., 5] = 127
    x *= random.choice(np.float32([0, 0.25, 8]), (rows, count, 1))
    x = x.reshape(rows, -1)
    wanted = x @ widened(blocks, from_q4_0).T
    for run in q4_0_by_integers, jitfuse.jit(q4_0_by_integers):
        assert_allclose(run(x, blocks), wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("name", FORMATS)
def test_the_decoded_weights_are_not_stored(name):
    function, others, definition, _, size = FORMATS[name]
    blocks, x = np.zeros((512, 16, size), np.uint8), np.zeros(16 * len(definition(bytes(size))), np.float32)
    plan = jitfuse.jit(function).dump("plan", x, blocks, *others)
    assert int(re.search(r"a block of (\d+) bytes", plan)[1]) < blocks.nbytes / 2


def test_the_c_example_is_held_to_the_definitions():
    """ctest compares its output with this line of CMakeLists.txt."""
    lines = []
    for name, (_, _, definition, dtype, size) in FORMATS.items():
        count = 128 // len(definition(bytes(size)))
        blocks = (np.arange(4 * count * size) ** 2 % 251).astype(np.uint8).reshape(4, count, size)
        blocks[..., : dtype().itemsize] = np.array([0.5], dtype).view(np.uint8)
        lines.append(" ".join([name, *(f"{y:.2f}" for y in widened(blocks, definition) @ (np.arange(128) % 7 - 3))]))
    assert "".join(f"{line}\\n{line}\\n" for line in lines) in (ROOT / "test/CMakeLists.txt").read_text()


@pytest.mark.parametrize(("language", "suffix"), [("python", "py"), ("c", "c")])
def test_the_manual_quotes_the_examples(language, suffix):
    section = (ROOT / "docs/weights.md").read_text().split("## Small weights")[1]
    quoted = re.findall(rf"^```{language}\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    assert quoted
    assert all(code in (ROOT / f"examples/small_weights.{suffix}").read_text() for code in quoted)
