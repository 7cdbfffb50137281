"""The benchmark's workloads at small, odd sizes against ONNX's reference evaluator, and the benchmark's own checks."""

import numpy as np
import pytest

from bench.peers import report
from bench.peers.adapters import Settings
from bench.peers.case import require_close
from bench.peers.race import race, start_peers
from bench.peers.resize import scaled, with_odd_extents
from bench.peers.source import parameters
from bench.peers.worker import Worker
from bench.peers.workload import WORKLOADS, make_case
from bench.publish import PAGE, publish


def workload(name):
    return (WORKLOADS / f"{name}.jit").read_text()


def shapes(text):
    return [parameter.shape for parameter in parameters(text)]


@pytest.mark.parametrize("name", sorted(path.stem for path in WORKLOADS.glob("*.jit")))
def test_a_workload_is_right(name, tmp_path):
    case, worker = make_case(with_odd_extents(scaled(workload(name), 0.1)), tmp_path), Worker("jitfuse")
    worker.prepare(case, Settings(threads=2))
    case.check(worker.arrays[1])


def test_scaling_counts_an_extent_that_is_squared():
    assert shapes(scaled(workload("box_iou"), 0.25)) == [(500, 1, 4), (1, 500, 4)]
    assert shapes(scaled(workload("bias_gelu"), 0.25)) == [(128, 3072), (3072,)]


def test_extents_that_depend_on_each_other_stay_even():
    assert shapes(with_odd_extents(workload("lstm_cell"))) == [(129, 4096), (129, 1024)]
    assert shapes(with_odd_extents(workload("rope")))[0] == (1, 257, 33, 128)
    assert shapes(with_odd_extents(workload("group_norm_silu")))[0][1] == 320


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([1.0, 2.1], [1.0, 2.0]), ([1.0, np.nan], [1.0, 2.0]), ([1, 3], [1, 2]), ([1, 2], [1.0, 2.0]), ([[1.0]], [1.0])],
)
def test_a_wrong_result_is_refused(actual, expected):
    with pytest.raises(ValueError, match=r"wrong|gave"):
        require_close(np.array(actual), np.array(expected), 1e-3)


def test_a_peer_that_fails_does_not_stop_the_others(tmp_path):
    case = make_case(scaled(workload("haversine_f64"), 0.001), tmp_path)  # ONNX Runtime has no f64 cosine
    with start_peers(["onnxruntime", "jitfuse"], Settings(threads=1)) as peers:
        records = race(peers, case, Settings(threads=1), rounds=2)
    assert "NOT_IMPLEMENTED" in records["onnxruntime"]["error"]
    assert len(records["jitfuse"]["rounds"]) == 2


def test_the_page_compares_with_the_fastest_peer_of_each_workload(tmp_path):
    seconds = {"a<b": {"jitfuse": 1, "xla": 8, "eager": 9, "floor": 0.5}, "c": {"jitfuse": 2, "xla": 3, "eager": 1}}
    run = {"cpu": "", "python": "", "versions": {"jitfuse": ""}, "threads": 1, "target": None, "workloads": {}}
    for name, peers in seconds.items():
        run["workloads"][name] = {"peers": {peer: {"seconds": time} for peer, time in peers.items()}}
    page = tmp_path / "page.md"
    page.write_text(PAGE.read_text())
    publish([run], page)
    assert report.mean_speedup(run) == pytest.approx(2)
    assert "Slower than a peer: c (0.50x)" in page.read_text()
    assert "a&lt;b" in page.with_suffix(".svg").read_text()
