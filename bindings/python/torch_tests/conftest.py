import pytest
import torch
from jitfuse.torch import _backend


def pytest_addoption(parser):
    parser.addoption("--samples", type=int, default=0, help="OpInfo samples for each op and dtype, in place of a share")


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()
    _backend.compiled_graphs.clear()
