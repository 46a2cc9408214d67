"""The command that checks a real GPU."""

import runpy
import subprocess
from pathlib import Path


def test_nothing_but_the_engines_turns_tf32_off_for_the_tests(monkeypatch):
    environments = []
    benchmark = runpy.run_path(Path(__file__).parents[3] / "benchmarks/gpu.py")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    monkeypatch.setattr(subprocess, "Popen", lambda _, env, **__: environments.append(env))
    benchmark["start_tests"](cpu=False)
    assert "NVIDIA_TF32_OVERRIDE" not in environments[0]
