import runpy
from functools import partial
from pathlib import Path

import torch
from numpy.testing import assert_allclose


def test_the_loss_falls_as_in_eager(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # on a busy machine, thousands of tiny parallel ops would crawl
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/train.py"))
    eager = list(example["train_with_pytorch"](False))
    assert eager[-1] < eager[0] / 100
    assert_allclose(list(example["train_with_grad"]()), eager, rtol=0.02)
    assert_allclose(list(example["train_with_pytorch"](True)), eager, rtol=0.02)
