"""Where the benchmarks keep their models."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.peers.race import ROOT

FOLDER = ROOT / ".models_cache"


def find_models(folder: Path, names: Sequence[str]) -> list[Path]:
    """Makes those that are missing, in a process of its own so that PyTorch stays out of this one."""
    folder = folder.resolve()
    paths = [folder / f"{name}.onnx" for name in names]
    if missing := [path.stem for path in paths if not path.exists()]:
        subprocess.run([sys.executable, "-m", "bench.models.export", folder, *missing], cwd=ROOT, check=True)
    return paths
