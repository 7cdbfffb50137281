"""What the package installs besides Python: the C library with its headers, and the ONNX Runtime plugin."""

import threading
from pathlib import Path
from typing import Any

from ._calls.compiled import spell_options

_PROVIDER = "JitfuseExecutionProvider"
_registering = threading.Lock()


def install_prefix() -> str:
    """The folder with include/, lib/ and bin/, as CMAKE_PREFIX_PATH takes it."""
    return str(Path(__file__).absolute().parent)


def onnxruntime_options(session_options: Any = None, /, **options: Any) -> Any:
    """ONNX Runtime's SessionOptions, new or given, with the plugin added. Keywords are jitfuse's options."""
    import onnxruntime

    def devices() -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == _PROVIDER]

    with _registering:
        if not devices():
            library = Path(install_prefix(), "lib", "libjitfuse_onnxruntime.so")
            if not library.exists():
                raise FileNotFoundError(
                    f"{library} is missing: the wheel has the plugin, but a source install does not"
                )
            onnxruntime.register_execution_provider_library("jitfuse", str(library))
    chosen = onnxruntime.SessionOptions() if session_options is None else session_options
    chosen.add_provider_for_devices(devices(), {name: value.decode() for name, value in spell_options(options)})
    return chosen
