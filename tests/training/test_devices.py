import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from keras_resnet import Run

PROGRAM = """
import os, sys
import numpy as np

if os.environ["KERAS_BACKEND"] == "jax":
    sys.modules["tensorflow"] = None  # importing it now fails
else:
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    parts = [tf.config.LogicalDeviceConfiguration()] * int(sys.argv[2])
    tf.config.set_logical_device_configuration(cpu, parts)
import keras_resnet

pixels = np.random.default_rng(0).integers(0, 256, (43, 8, 8, 3), np.uint8)
labels = np.arange(43) % 3
keras_resnet.train(
    {"train": (pixels[:32], labels[:32]), "test": (pixels[32:], labels[32:])},
    keras_resnet.Spec((1, 1), (4, 8), stem="cifar"),
    sys.argv[1],
    recipe="cifar", steps=4, batch_size=16, learning_rate=0.1, image_size=8, mixup=0.4, norm="sync",
    precision="float32",  # in bfloat16, the order of a sum shows
)
"""


def start(out, backend, devices=1, **env):
    env |= {"KERAS_BACKEND": backend, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    env["CUDA_VISIBLE_DEVICES"] = ""
    arguments = [sys.executable, "-c", PROGRAM, str(out), str(devices)]
    return subprocess.Popen(arguments, env=os.environ | env, stderr=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        said = [process.communicate(timeout=600)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), said
    return said


def assert_same_update(run, other):
    for one, another in zip(run.load_model().get_weights(), other.load_model().get_weights(), strict=True):
        np.testing.assert_allclose(one, another, atol=1e-4)
    for name in ("loss", "val_loss", "val_accuracy"):
        assert run.history[-1][name] == pytest.approx(other.history[-1][name], abs=1e-4)
    assert abs(run.load_model().get_weights()[-1]).max() > 1e-3  # the bias starts at zero


@pytest.fixture(scope="module")
def alone_on_jax(tmp_path_factory):
    out = tmp_path_factory.mktemp("jax")
    finish(start(out, "jax"))
    return Run(out)


def test_two_tensorflow_devices_give_the_update_of_one(tmp_path):
    _, said = finish(start(tmp_path / "one", "tensorflow"), start(tmp_path / "two", "tensorflow", 2))
    assert "on 2 CPU" in said
    assert_same_update(Run(tmp_path / "one"), Run(tmp_path / "two"))


def test_two_jax_devices_give_the_update_of_one(alone_on_jax, tmp_path):
    assert "on 2 CPU" in finish(start(tmp_path, "jax", 2))[0]
    assert_same_update(alone_on_jax, Run(tmp_path))


def test_two_processes_give_the_update_of_one_and_only_the_first_writes(alone_on_jax, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cluster = {"KERAS_DISTRIBUTION_JOB_ADDRESSES": address, "KERAS_DISTRIBUTION_NUM_PROCESSES": "2"}
    cluster["JAX_COORDINATOR_BIND_ADDRESS"] = address
    first, _ = finish(*(start(tmp_path / n, "jax", KERAS_DISTRIBUTION_PROCESS_ID=n, **cluster) for n in "01"))
    assert "on 2 CPU" in first
    assert not (tmp_path / "1").exists()
    assert_same_update(alone_on_jax, Run(tmp_path / "0"))


TWO_DEVICES = """
import sys, keras, numpy as np, tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras_resnet
from keras_resnet.training.devices import find_devices

with find_devices().scope():
    dense = keras.layers.Dense(2, dtype="mixed_float16", kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((1,)), dense])
    keras_resnet.compile_model(model, "cifar", 1, jit_compile=False)
    # Only the second replica's gradient overflows.
    model.fit(np.float32([[1e-3], [1e3]]), np.eye(2, dtype="float32"), batch_size=2, shuffle=False, verbose=0)
assert all(np.isfinite(weight).all() for weight in model.get_weights())

pixels = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
for width in (4, 8):
    spec, out = keras_resnet.Spec((1,), (width,), stem="cifar"), f"{sys.argv[1]}/{width}"
    keras_resnet.train((pixels, np.arange(12) % 2), spec, out, steps=1, batch_size=4, norm="sync")
"""


def test_an_overflow_on_any_replica_skips_the_step_and_a_process_can_train_twice(python, tmp_path):
    python("-c", TWO_DEVICES, tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert Run(tmp_path / "8").finished
