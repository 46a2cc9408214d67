"""What pyproject.toml asks for. `.ci/run` tries the floors themselves."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def test_all_that_users_install_has_a_floor():
    extras = [line for name, lines in EXTRAS.items() if name not in ("test", "dev") for line in lines]
    assert [line for line in PROJECT["dependencies"] + extras if ">=" not in line] == []


def test_the_gpu_extra_leaves_the_release_of_cudas_libraries_to_pytorch():
    wanted = {each.name: each for each in map(Requirement, EXTRAS["gpu"])}
    assert not wanted["cupy-cuda13x"].extras
    for name in ("nvidia-cublas", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime"):
        assert "13.0.0" in wanted[name].specifier
        assert "13.99" in wanted[name].specifier
