"""Runs the Python blocks of the manual in order, from a folder that looks like the checkout.

A block of .jit text, which Markdown also calls Python, is saved under the name of its last function and must compile.
"""

import re
import subprocess
import sys

import jitfuse
import pytest
from agreement import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/gradients.md", "docs/saved-programs.md"])
def test_examples(page, tmp_path):
    for folder in "bench", "examples", "test":
        (tmp_path / folder).symlink_to(ROOT / folder)
    script = ""
    for block in re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE):
        if graphs := re.findall(r"^def (\w+)\(\s*\w+: (?:bool|bf16|[fiu]\d+)\[", block, re.MULTILINE):
            (tmp_path / f"{graphs[-1]}.jit").write_text(block)
            jitfuse.load(tmp_path / f"{graphs[-1]}.jit")
        elif "import torch" not in block:  # PyTorch's own tests run those
            script += block
    assert "jitfuse" in script
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
