"""Each way to install gives the module and the native command, in a clean environment with no source left."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from support.node import REPOSITORY

pytestmark = pytest.mark.installs

# Optimising would double the time, and has no bearing on what goes where.
BUILD_VARIABLES = {"SKBUILD_CMAKE_BUILD_TYPE": "None", "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count())}


def run(*argv, cwd):
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_DIR"))
    }
    result = subprocess.run(argv, cwd=cwd, env=env | BUILD_VARIABLES, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def source(tmp_path):
    def leave_out(folder, names):
        products = ("build", ".venv", ".git", "allot-logs") if Path(folder) == REPOSITORY else ()
        kept = {".gitignore"}
        return [name for name in set(names) - kept if name.startswith(products) or name.endswith("cache")]

    return shutil.copytree(REPOSITORY, tmp_path / "source", symlinks=True, ignore=leave_out)


def install_and_check(node, source, *wanted):
    venv = source.parent / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=source)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-cache-dir", *wanted, cwd=source)
    examples = shutil.move(source / "examples", node.dir)
    shutil.rmtree(source)

    cards = node.add_nvidia(2)

    def output(*argv, **env):
        result = node.run(argv, {"ALLOT_MACHINE": node.root, "PYTHONPATH": None, **env})
        assert (result.returncode, result.stderr.count("Warning")) == (0, 0), result.stderr
        return result.stdout

    assert (venv / "bin/allot").read_bytes().startswith(b"\x7fELF")
    assert output(venv / "bin/allot", "ls", "--count") == "2\n"
    python = venv / "bin/python"
    # Inside a lease, the examples take the stand-ins even beside real GPUs.
    leased = venv / "bin/allot", "run", "--sysroot", node.root, "--gpus", "all", "--", python
    assert output(*leased, f"{examples}/lease.py", "cuda-devices").strip() in {card.id for card in cards}
    assert output(*leased, f"{examples}/executor.py").count("GPU-") == 4
    # With no helper to be found, NVML would be loaded into the caller.
    maps = output(python, "-c", "import allot; allot.devices(); print(open('/proc/self/maps').read())")
    assert f"{venv}/" in maps
    assert "libnvidia-ml" not in maps
    return python, output


def test_from_the_source_folder(node, source):
    python, output = install_and_check(node, source, ".", f"pytest=={pytest.__version__}")
    (node.dir / "test_marked.py").write_text(
        "import pytest\n@pytest.mark.allot_skip_unless('fp4')\ndef test_fp4(): assert False\n"
    )
    assert "1 skipped" in output(python, "-m", "pytest", "--strict-markers")


def test_from_a_wheel_built_from_the_sdist(node, source):
    dist = source.parent / "dist"
    run(sys.executable, "-m", "build", "--outdir", dist, cwd=source)
    (sdist,), (wheel,) = dist.glob("allot_gpu-*.tar.gz"), dist.glob("allot_gpu-*-py3-none-linux_*.whl")
    with tarfile.open(sdist) as archive:
        assert any(name.endswith("/include/allot.h") for name in archive.getnames())
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "allot/py.typed" in names
    assert all(name.startswith(("allot/", "allot_gpu-", "hydra_plugins/allot_launcher/")) for name in names)
    assert "hydra_plugins/allot_launcher/__init__.py" in names
    install_and_check(node, source, "--no-index", wheel)


def test_from_git(node, source):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in ["init"], ["add", "."], ["commit", "--message=All"]:
        run("git", *identity, *words, cwd=source)
    install_and_check(node, source, f"git+{source.as_uri()}")
