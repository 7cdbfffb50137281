"""dft and ONNX's STFT, against NumPy in f64."""

import jitfuse
import numpy as np
import onnx
import pytest
from builder import Builder


def transformed(tmp_path, x, attributes=""):
    parts = np.stack([x.real, x.imag], -1) if np.iscomplexobj(x) else x[..., None]
    (tmp_path / "f.jit").write_text(
        f"def f(x: f{8 * parts.itemsize}{list(parts.shape)}):\n  return dft(x, {attributes})"
    )
    return as_complex(jitfuse.load(tmp_path / "f.jit")(parts))


def as_complex(y):
    return y[..., 0] + 1j * y[..., 1] if y.shape[-1] == 2 else y[..., 0]


def assert_close(result, expected):
    assert result.shape == expected.shape
    assert np.linalg.norm(result - expected) <= 8 * np.finfo(result.dtype).eps * np.linalg.norm(expected)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal((*shape, 2), np.float32).astype(float).view(complex)[..., 0]


# One product, a prime, two and three levels, a large radix, Bluestein's method, and that within a level.
@pytest.mark.parametrize("length", [1, 12, 251, 400, 4096, 37 * 41, 1009, 2 * 263])
def test_every_kind_of_length(tmp_path, length):
    x = noise(3, length)
    assert_close(transformed(tmp_path, x.astype(np.complex64)), np.fft.fft(x))
    assert_close(transformed(tmp_path, x, "inverse=True"), np.fft.ifft(x))


@pytest.mark.parametrize("length", [None, 7, 130, 257])
def test_halves_are_cut_and_padded_along_any_axis(tmp_path, length):
    x, attributes = noise(2, 50, 3), "axis=1, onesided=True" + (f", length={length}" if length else "")
    assert_close(transformed(tmp_path, x.real, attributes), np.fft.rfft(x.real, length, 1))
    assert_close(transformed(tmp_path, x, attributes + ", inverse=True"), np.fft.irfft(x, length, 1))


@pytest.mark.parametrize("parts", [(1,), ()])  # PyTorch exports a real signal without that axis
def test_frames_of_any_signal_length(tmp_path, parts):
    g, window = Builder(17), np.hanning(400).astype(np.float32)
    g.save(tmp_path / "f.onnx", g.STFT(g.input("x", onnx.TensorProto.FLOAT, 2, "N", *parts), 160, window))
    f = jitfuse.load(tmp_path / "f.onnx")
    for x in (noise(2, 400).real, noise(2, 3001).real):
        frames = np.lib.stride_tricks.sliding_window_view(x, 400, axis=1)[:, ::160]
        assert_close(as_complex(f(x.astype(np.float32).reshape(x.shape + parts))), np.fft.rfft(frames * window))


@pytest.mark.parametrize(
    ("attributes", "words"),
    [("onesided=True", "must be 1 for real"), ("axis=-1", "holds the parts"), ("length=0", "length must be 1 to")],
)
def test_bad_attributes_are_refused(tmp_path, attributes, words):
    with pytest.raises(ValueError, match=words):
        transformed(tmp_path, noise(4), attributes)
