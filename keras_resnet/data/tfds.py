"""Data sets of tensorflow-datasets, read record by record from its own files."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from keras_resnet.data.folders import SPLIT_NAMES
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError

# A TFRecord is an 8-byte length and its checksum, then the example and its checksum.
_HEADER, _CHECKSUM = 12, 4


def read_tfds(name: str) -> Dataset:
    if not find_spec("tensorflow_datasets"):
        raise InputError("tfds: data needs tensorflow-datasets; install this package with its [tfds] extra")
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(f"tensorflow-datasets has no data set called {name!r}") from error
    features = dict(builder.info.features.items())
    image_key, label_key = builder.info.supervised_keys or ("image", "label")
    if not (
        isinstance(features.get(image_key), tfds.features.Image)
        and isinstance(features.get(label_key), tfds.features.ClassLabel)
    ):
        raise InputError(f"tfds:{name} does not pair each picture with one class")
    try:
        builder.download_and_prepare()
    except Exception as error:  # Each data set has its own downloader.
        raise InputError(f"cannot prepare tfds:{name}: {' '.join(str(error).split())}") from error

    splits = {}
    for split_name, info in builder.info.splits.items():
        if split_name not in SPLIT_NAMES:
            continue
        records = _Records(info.filepaths, image_key, label_key)
        if (records.labels >= 0).all():  # Some test splits keep their labels secret.
            names = [f"{split_name}/{index}" for index in range(len(records))]
            # `take` gives a view that can be sliced, which the records cannot.
            splits[SPLIT_NAMES[split_name]] = Split(records, records.labels, names).take(range(len(names)))
    return Dataset(tuple(features[label_key].names), splits)


class _Records(Sequence[bytes]):
    """Encoded pictures by position. Only their places are held, so any order costs no memory."""

    def __init__(self, files: Sequence[Any], image_key: str, label_key: str) -> None:
        from tensorflow.core.example.example_pb2 import Example

        self.files, self.image_key, self.parse = files, image_key, Example.FromString
        rows = (
            (number, start, len(record), self._feature(record, label_key).int64_list.value[0])
            for number, file in enumerate(files)
            for start, record in _records(file)
        )
        self.places = np.fromiter(rows, dtype=(np.int64, 4))
        self.labels: np.ndarray = self.places[:, 3]

    def _feature(self, record: bytes, key: str) -> Any:
        return self.parse(record).features.feature[key]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, position: Any) -> Any:
        number, start, length, _ = self.places[position].tolist()
        with self.files[number].open("rb") as file:
            file.seek(start)
            return self._feature(file.read(length), self.image_key).bytes_list.value[0]


def _records(path: Any) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        while header := file.read(_HEADER):
            yield file.tell(), file.read(int.from_bytes(header[:8], "little"))
            file.read(_CHECKSUM)
