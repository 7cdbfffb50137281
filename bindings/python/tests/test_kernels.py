"""The kernels of ./dev bench --kernels run unchanged, at small sizes, and do what they do in NumPy."""

import jitfuse
import pytest

from bench.kernels import report
from bench.kernels.kernel import all_kernels, outcome, require_same


@pytest.mark.parametrize("name", all_kernels())
def test_kernel(name):
    kernel = all_kernels()[name]
    ours, numpys = kernel.arguments(kernel.small), kernel.arguments(kernel.small)
    actual, expected = outcome(jitfuse.jit(kernel.function)(*ours), ours), outcome(kernel.function(*numpys), numpys)
    require_same(actual, expected)
    assert [array.dtype for array in actual] == [array.dtype for array in expected]


def test_the_report_shows_gains_losses_and_failures():
    def peers(ours, numpys):
        times = {"jitfuse": ours, "numpy": numpys}
        return {name: {"seconds": seconds, "first_result": 1} for name, seconds in times.items()}

    workloads = {"fast": peers(1, 8), "slow": peers(2, 1), "broken": {"jitfuse": {"error": "TypeError: no"}}}
    run = {"cpu": "", "versions": {"jitfuse": "1", "numpy": "2"}}
    text = report.section(run | {"workloads": {name: {"peers": records} for name, records in workloads.items()}})
    assert "2.00x as a geometric mean. Slower on: slow (0.50x)" in text
    assert "failed on broken: TypeError: no" in text
