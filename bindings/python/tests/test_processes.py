"""Pickling, other processes, and other compilers in this one."""

import importlib.util
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import distributed
import jitfuse
import numpy as np
import pytest
from agreement import assert_same, normal


@jitfuse.jit
def importable(x):
    return x * 2


def make_recursive(scale):
    @jitfuse.jit(fuse=False)
    def power(x, n=2):
        return power(x, n - 1) * x if n else x * scale

    return power


def test_pickles_keep_code_captures_and_options():
    x = normal(9)
    assert pickle.loads(pickle.dumps(importable)) is importable
    power = pickle.loads(pickle.dumps(make_recursive(3.0)))
    assert_same(power(x), x * 3 * x * x)
    assert power.counter("launches") == 3
    assert_same(pickle.loads(pickle.dumps(jitfuse.Expression("x - 1", threads=1)))(x), x - 1)


@pytest.mark.parametrize("method", ["spawn", "fork"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_multiprocessing_after_the_threads_have_started(method):
    function, x = jitfuse.jit(lambda x: np.sqrt(x * x), threads=2), normal(1_000_000)
    function(x)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_same(pool.apply_async(function, (x,)).get(timeout=120), np.sqrt(x * x))


class Gate:
    """Printing it holds a trace up, without being an effect of the function."""

    def __init__(self):
        self.reached, self.opened, self.pid = threading.Event(), threading.Event(), os.getpid()

    def __str__(self):
        self.reached.set()
        return str(os.getpid() != self.pid or self.opened.wait(120))


def call_at_once(function, count=8):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: (barrier.wait(), function())[1], range(count)))


def test_threads_trace_a_cold_function_once():
    def function(x):
        for _ in range(100):
            x = x + 1
        return x

    jitted, x = jitfuse.jit(function), np.zeros(5)
    assert_same(call_at_once(lambda: jitted(x)), [x + 100] * 8)
    assert jitted.counter("traces") == 1


def test_threads_compile_a_cold_expression_once(monkeypatch):
    compiled, compile_graph, x = [], jitfuse._native.compile_graph, np.zeros(5)
    monkeypatch.setattr(jitfuse._native, "compile_graph", lambda *args: compiled.append(0) or compile_graph(*args))
    assert_same(call_at_once(lambda: jitfuse.evaluate("x" + " + 1" * 100, {"x": x})), [x + 100] * 8)
    assert len(compiled) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_trace_traces_for_itself():
    gate, x = Gate(), normal(5)
    jitted = jitfuse.jit(lambda x: print(gate) or x * 2)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(jitted(x), x * 2), daemon=True)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(jitted, x)
        assert gate.reached.wait(120)
        child.start()
        gate.opened.set()
        child.join(120)
    assert child.exitcode == 0
    assert_same(result.result(), x * 2)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_signal_stops_a_run_that_would_take_hours(threads):
    jitted = jitfuse.jit(lambda x: np.sin(x[:, None] * x).sum(axis=1), threads=threads)
    small, large = np.zeros(1000, np.float32), np.zeros(5_000_000, np.float32)
    jitted(small)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            jitted(large)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert_same(jitted(small), small)


def test_dask_on_two_processes():
    def function(x):
        return np.where(x > 0, x * x, 1 - x)

    x = normal(400, 50)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        mapped = dask.array.from_array(x, chunks=(30, 50)).map_blocks(jitfuse.jit(function, threads=1))
        assert_same(mapped.compute(), function(x))
        compiled = client.run(jitfuse.counter, "kernels_compiled")
    assert len(compiled) == 2
    assert sum(compiled.values()) > 0


OURS = "import jitfuse, numpy as np; f = jitfuse.jit(lambda x: x * x + 1); assert f(np.ones(9))[8] == 2\n"
NEIGHBOURS = {
    "torch": """import torch
x = torch.arange(6.0).reshape(2, 3).T
assert (x * x + 1).sum() == 61
""",
    "jax": """import jax
x = jax.jit(lambda x: x.reshape(2, 3).T)(jax.numpy.arange(6.0))
""",
    "numba": """import numba, numpy as np
x = numba.njit(lambda: np.arange(6.0))()
""",
}


@pytest.mark.parametrize("name", NEIGHBOURS)
@pytest.mark.parametrize("order", [1, -1], ids=["jitfuse first", "jitfuse last"])
def test_one_process_with(name, order):
    if not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")
    script = "".join([OURS, NEIGHBOURS[name]][::order]) + "assert f(x).sum() == 61\n" + NEIGHBOURS[name]
    subprocess.run([sys.executable, "-c", script], check=True)


def test_torch_tensors_in_and_out():
    torch = pytest.importorskip("torch")
    for dtype in torch.float32, torch.bfloat16, torch.int64:
        x, out = torch.arange(12).reshape(3, 4).to(dtype).T, torch.zeros(4, 3, dtype=dtype)
        assert jitfuse.jit(lambda x: x + x)(x, out=out) is out
        assert torch.equal(out, x + x)
    for dtype in torch.float32, torch.bfloat16:
        with pytest.raises(TypeError, match="gradient"):
            importable(torch.ones(3, dtype=dtype), out=torch.nn.Parameter(torch.ones(3, dtype=dtype)))
    with pytest.raises(TypeError, match="own 'std'"):
        jitfuse.jit(lambda x: x.std())(torch.ones(3))
    with pytest.raises(TypeError, match="resolve_neg"):
        importable(torch.tensor([1 + 2j]).conj().imag)
    with pytest.raises(TypeError, match="gradient"):
        importable(torch.ones(3, requires_grad=True))


def test_jax_arrays_are_read_only():
    jnp = pytest.importorskip("jax.numpy")
    assert jitfuse.jit(lambda x: x + x)(jnp.ones(3, jnp.bfloat16)).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="read-only"):
        importable(np.ones(3, np.float32), out=jnp.ones(3))
