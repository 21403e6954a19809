"""Import a Python file that defines a custom agent."""

import importlib.util
import sys
import traceback
import zlib
from functools import cache
from pathlib import Path
from types import ModuleType

import cloudpickle


@cache
def import_agent_file(path: Path) -> ModuleType:
    """Import the file at the absolute `path`. If it raises, raise an `ImportError` that names the line."""
    if not path.is_file():
        raise FileNotFoundError(f"the agent file {path} does not exist")
    # A unique module name keeps a file called agents.py or random.py from shadowing another module.
    spec = importlib.util.spec_from_file_location(f"_agent_file_{zlib.crc32(bytes(path)):x}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # The file may import its siblings.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        location = f"{path}, line {frames[-1].lineno}" if frames else path
        raise ImportError(f"{location}: {type(error).__name__}: {error}") from error
    # Workers on other machines cannot import the file or its siblings.
    for name in {spec.name, *(sibling.stem for sibling in path.parent.glob("*.py"))}:
        module_path = getattr(sys.modules.get(name), "__file__", None)
        if module_path and Path(module_path).parent == path.parent:
            cloudpickle.register_pickle_by_value(sys.modules[name])
    return module
