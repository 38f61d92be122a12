import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from keras_resnet.environment import collect_garbage_less, set_library_defaults
from keras_resnet.training.devices import prefer_fast_kernels

# The libraries' threads spin while they wait, so two workers that share cores slow each other down.
if (worker := os.environ.pop("PYTEST_XDIST_WORKER", None)) and hasattr(os, "sched_setaffinity"):
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: workers] or cores)
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(len(cores)))  # so that sums round as in a lone run

collect_garbage_less()
set_library_defaults()  # before any test imports a runtime
prefer_fast_kernels()  # as the command does, whose results must equal those of a test's own process

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

PROJECT = Path(__file__).resolve().parents[1]

SLOWEST = (
    "test_manual",
    "test_meaning",
    "test_foreign_models",
    "test_finetune",
    "test_imagenet",
    "test_portability",
    "test_compress",
    "test_devices",
    "test_tasks",
    "test_environments",
    "test_timm",
    "test_architectures",
    "test_released",
    "test_confidence",
    "test_distilling",
    "test_runs",
    "test_teachers",
)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that the workers end together."""
    items.sort(key=lambda item: (*SLOWEST, item.path.stem).index(item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_RESNET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def project():
    return PROJECT


@pytest.fixture(scope="session")
def missing():
    """What to call when a test lacks something that CI installs."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def shared(missing):
    """The reference files, which lie beside the checkout."""
    folder = PROJECT.parent / "shared"
    if not folder.is_dir():
        missing(f"the reference files are not at {folder}")
    return folder


@pytest.fixture(scope="session")
def python():
    """Run this Python with the given arguments in a process of its own."""

    def run(*arguments, check=True, env=None, cwd=None):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd)
        assert done.returncode == 0 or not check, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def cli(python):
    return lambda *arguments, **options: python("-m", "keras_resnet", *arguments, **options)


@pytest.fixture(scope="session")
def measure_by_size():
    """For `Int8Files.measure`: a latency that follows the file's size, so that no test depends on a clock."""
    from keras_resnet.compression.goal import Measures

    def measure(files, file):
        size = file.stat().st_size
        return Measures(size / 1e5, files.original.stat().st_size / size, size)

    return measure


@pytest.fixture(scope="session")
def make_photos():
    """Fill a folder with noisy pictures, so many in each subfolder, whose name sets their colour."""

    def make(root, counts, side=16):
        for folder, count in counts.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            colour = np.random.default_rng(zlib.crc32(Path(folder).name.encode())).integers(0, 192, 3)
            random = np.random.default_rng(zlib.crc32(folder.encode()))
            for number in range(count):
                pixels = colour + random.integers(0, 64, (side, side, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(root / folder / f"{number}.png")
        return root

    return make
