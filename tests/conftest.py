import os
import subprocess
import sys
from itertools import count
from textwrap import dedent

import numpy as np
import pytest

import kdstore

pytest.register_assert_rewrite("tests.oracle")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def indexed(tmp_path):
    """Builds an index in a new file, and opens it for writing."""
    numbers = count()

    def build(points, **options):
        path = tmp_path / f"index-{next(numbers)}.h5"
        kdstore.build(path, points, **options).close()
        return kdstore.open(path, "r+")

    return build


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new process, in the test's folder, and returns what it printed."""

    def run(script, *arguments, stderr=None, **environment):
        command = [sys.executable, "-c", dedent(script), *map(str, arguments)]
        options = {"cwd": tmp_path, "env": os.environ | environment, "stderr": stderr}
        return subprocess.check_output(command, text=True, timeout=180, **options).strip()

    return run
