import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from keras_resnet import InputError, open_dataset
from keras_resnet.data.decoding import decode
from keras_resnet.data.preparation import prepare_data
from keras_resnet.data.splits import Dataset

DEBIAN = Path("/usr/share/datasets/fashion-mnist")


def published(name, header):
    return np.frombuffer(gzip.decompress((DEBIAN / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)


@pytest.fixture
def tfds(tmp_path, monkeypatch):
    """tensorflow-datasets, with a data folder of its own and Debian's Fashion-MNIST in place of downloads."""
    if not DEBIAN.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's dataset-fashion-mnist")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))

    # Debian compresses the files anew, which changes their checksums.
    manager = "tensorflow_datasets.core.download.download_manager.DownloadManager"
    monkeypatch.setattr(f"{manager}._register_or_validate_checksums", lambda *_, **__: None)
    shutil.copytree(DEBIAN, tmp_path / "downloads/manual")


def test_fashion_mnist_comes_out_as_its_makers_published_it(tfds):
    dataset = open_dataset("tfds:fashion_mnist")
    assert (dataset.classes[0], dataset.classes[9]) == ("T-shirt/top", "Ankle boot")
    assert (len(dataset.train), len(dataset.held_out)) == (60_000, 10_000)
    pictures = published("t10k-images-idx3", 16).reshape(-1, 28 * 28)
    expected = zip(map(bytes, pictures), published("t10k-labels-idx1", 8), strict=True)
    read = (decode(source).getchannel("R").tobytes() for source in dataset.held_out.sources)
    assert sorted(zip(read, dataset.held_out.labels, strict=True)) == sorted(expected)
    assert prepare_data(Dataset(dataset.classes, {"train": dataset.held_out}), 0, 0).usual_side == 28


def test_an_unknown_data_set_is_named(tfds):
    with pytest.raises(InputError, match="no data set called 'fashion'"):
        open_dataset("tfds:fashion")


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_three_supervised_keys_and_either_file_format(file_format, tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    class Shades(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        name = f"shades_{file_format}"

        def _info(self):
            features = {
                "image": tfds.features.Image(),
                "label": tfds.features.ClassLabel(names=["dark", "light"]),
                "filename": tfds.features.Text(),
            }
            return self.dataset_info_from_configs(
                features=tfds.features.FeaturesDict(features), supervised_keys=tuple(features)
            )

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for n in range(6):
                yield (
                    n,
                    {
                        "image": np.full((4, 4, 3), 200 * (n % 2), np.uint8),
                        "label": n % 2,
                        "filename": str(n),
                    },
                )

    builder = Shades(data_dir=tmp_path, file_format=file_format)
    monkeypatch.setattr(tfds, "builder", lambda name: builder)
    split = open_dataset("tfds:shades").train
    assert [decode(source).getpixel((0, 0))[0] for source in split.sources] == (200 * split.labels).tolist()
    assert sorted(split.labels) == [0, 0, 0, 1, 1, 1]
