"""Data sets of tensorflow-datasets, read record by record from its own files."""

from array import array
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
    keys = builder.info.supervised_keys or ("image", "label")  # a third is a weight or a file name
    image_key, label_key = (key if isinstance(key, str) else "" for key in keys[:2])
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
        if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
            records = _Records(_TFRecords(info.filepaths), image_key, label_key)
        elif builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
            raw = tfds.decode.DeserializeMethod.RAW_BYTES
            records = _Records(
                builder.as_data_source(split_name, deserialize_method=raw), image_key, label_key
            )
        else:
            raise InputError(
                f"tfds:{name} is prepared as {builder.info.file_format.value}; prepare it as tfrecord"
            )
        if (records.labels >= 0).all():  # Some test splits keep their labels secret.
            names = [f"{split_name}/{index}" for index in range(len(records))]
            # `take` gives a view that can be sliced, which the records cannot.
            splits[SPLIT_NAMES[split_name]] = Split(records, records.labels, names).take(range(len(names)))
    return Dataset(tuple(features[label_key].names), splits)


class _Records(Sequence[bytes]):
    """The encoded pictures in a sequence of serialised examples."""

    def __init__(self, examples: Any, image_key: str, label_key: str) -> None:
        import tensorflow as tf

        self.examples, self.image_key, self.parse = examples, image_key, tf.train.Example.FromString
        labels = (self._feature(example, label_key).int64_list.value[0] for example in examples)
        self.labels: np.ndarray = np.fromiter(labels, np.int64)

    def _feature(self, example: bytes, key: str) -> Any:
        return self.parse(example).features.feature[key]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, position: Any) -> Any:
        return self._feature(self.examples[position], self.image_key).bytes_list.value[0]


class _TFRecords:
    """Records by position. Going through them once notes their places, so any order costs no memory."""

    def __init__(self, files: Sequence[Any]) -> None:
        self.files, self.places = files, array("q")

    def __iter__(self) -> Iterator[bytes]:
        for number, file in enumerate(self.files):
            for start, record in _records(file):
                self.places.extend((number, start, len(record)))
                yield record

    def __getitem__(self, position: int) -> bytes:
        number, start, length = self.places[3 * position : 3 * position + 3]
        with self.files[number].open("rb") as file:
            file.seek(start)
            return file.read(length)


def _records(path: Any) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        while header := file.read(_HEADER):
            yield file.tell(), file.read(int.from_bytes(header[:8], "little"))
            file.read(_CHECKSUM)
