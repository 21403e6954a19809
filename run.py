"""Create or update .venv, then run the benchmark, the tests, or any other expert-env command.

python3 run.py                  expert-env benchmark
python3 run.py test [ARGS]      pytest [ARGS]
python3 run.py COMMAND [ARGS]   expert-env COMMAND [ARGS]

This file uses only Python 3.6 syntax, so that an older interpreter reaches the version check in `main`.
"""

import hashlib
import os
import platform
import signal
import subprocess
import sys
import venv
from pathlib import Path

MINIMUM_PYTHON_VERSION = (3, 15)
PROJECT_DIRECTORY = Path(__file__).resolve().parent
VENV_DIRECTORY = PROJECT_DIRECTORY / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def is_venv_supported() -> bool:
    """Return whether .venv has a working interpreter of at least `MINIMUM_PYTHON_VERSION`."""
    version_check = f"import sys; sys.exit(sys.version_info < {MINIMUM_PYTHON_VERSION})"
    return VENV_PYTHON.exists() and subprocess.call([VENV_PYTHON, "-c", version_check]) == 0


def compute_requirements_digest() -> str:
    """Hash the requirement files and the project path, which an editable installation stores."""
    digest = hashlib.sha256(bytes(PROJECT_DIRECTORY))
    for file_name in ("pyproject.toml", "constraints.txt"):
        digest.update((PROJECT_DIRECTORY / file_name).read_bytes())
    return digest.hexdigest()


def install_project(extra: str) -> None:
    """Install the project with `extra` into .venv, unless it is installed with the current requirements."""
    if not is_venv_supported():
        print(f"Creating {VENV_DIRECTORY} with Python {platform.python_version()}", flush=True)
        venv.create(VENV_DIRECTORY, clear=True, symlinks=os.name != "nt")

    digest = compute_requirements_digest()
    digest_path = VENV_DIRECTORY / f"installed-{extra}"
    if digest_path.exists() and digest_path.read_text() == digest:
        return

    print(f"Installing expert-env[{extra}] into {VENV_DIRECTORY}", flush=True)
    # A new .venv has no pip, nor has one that uv created.
    bootstrap = subprocess.run([VENV_PYTHON, "-m", "ensurepip", "--default-pip"], stdout=subprocess.DEVNULL)
    if bootstrap.returncode != 0:
        sys.exit(f"ensurepip failed in {VENV_DIRECTORY}; see its output above")
    pip_arguments = ["--quiet", "--only-binary", ":all:", "-c", "constraints.txt", "-e", f".[{extra}]"]
    if subprocess.call([VENV_PYTHON, "-m", "pip", "install", *pip_arguments], cwd=PROJECT_DIRECTORY) != 0:
        sys.exit(
            f"pip could not install expert-env[{extra}]; see its output above. The pinned versions have "
            "wheels for Linux (x86-64, ARM64), macOS 14 or newer (Apple silicon) and Windows (x86-64)."
        )
    digest_path.write_text(digest)


def main(arguments: "list[str]") -> int:
    if sys.version_info < MINIMUM_PYTHON_VERSION:
        sys.exit(
            f"expert-env requires Python 3.15 or newer, but {sys.executable} is Python "
            f"{platform.python_version()}. Run: python3.15 run.py"
        )
    is_test_run = arguments[:1] == ["test"]
    install_project("dev" if is_test_run else "rl")
    # The child process receives SIGINT too, and may need time to save a checkpoint. Unlike a handler,
    # SIG_IGN would be inherited by the child.
    signal.signal(signal.SIGINT, lambda *_: None)
    if is_test_run:
        pytest_command = [str(VENV_PYTHON), "-m", "pytest", "-n", "2"]
        return subprocess.call([*pytest_command, *arguments[1:]], cwd=PROJECT_DIRECTORY)
    return subprocess.call([VENV_PYTHON, "-m", "expert_env", *(arguments or ["benchmark"])])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
