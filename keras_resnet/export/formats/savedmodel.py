"""Write a graph as a SavedModel, ready for TensorFlow Serving."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_resnet.card import CARD_FILE, Card, ResizeRule
from keras_resnet.export.formats import SAVEDMODEL
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.nodes import INPUT, Graph, Node
from keras_resnet.export.options import Options

ENCODED_SIGNATURE = "serving_encoded"
ENCODED_INPUT = "image_bytes"  # Serving's REST clients send base64 for a name that ends like this


def operators(path: Path) -> list[str]:
    library = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def.library
    network = next(one for one in library.function if one.signature.name.startswith("__inference_network_"))
    return [
        node.op for node in network.node_def if node.op not in ("Const", "Identity", "NoOp", "ReadVariableOp")
    ]


def write(graph: Graph, path: Path, card: Card | None, options: Options, float16: bool = False) -> None:
    batch = options.batch_for(SAVEDMODEL)
    executor = _Executor(graph)
    module = tf.Module()
    module.weights = [variable for pair in executor.variables.values() for variable in pair]
    shape = graph.input_shape(batch)

    def network(image: Any) -> dict[str, Any]:
        return executor(image)

    module.serve = tf.function(network, [tf.TensorSpec(shape, name=INPUT)], autograph=False)
    signatures = {"serving_default": module.serve}
    if card and shape[-1] == 3:
        picture = tf.TensorSpec(shape[1:])
        signatures[ENCODED_SIGNATURE] = module.serve_encoded = tf.function(
            lambda image_bytes: module.serve(
                tf.map_fn(lambda data: _load(data, card.resize), image_bytes, fn_output_signature=picture)
            ),
            [tf.TensorSpec([batch], tf.string, ENCODED_INPUT)],
            autograph=False,
        )
    tf.saved_model.save(module, path, signatures)
    if card:
        (path / "assets.extra").mkdir()
        (path / "assets.extra" / CARD_FILE).write_text(card.to_json(), encoding="utf-8")


class _Executor(Executor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.variables = {
            node.name: [
                tf.Variable(part, trainable=False) for part in (node.weights.kernel, node.weights.bias)
            ]
            for node in graph.nodes.values()
            if node.weights and node.op != "affine"
        }

    def weights(self, node: Node) -> tuple[Any, Any]:
        kernel, bias = self.variables[node.name]
        return kernel, bias


def _load(data: Any, rule: ResizeRule) -> Any:
    """`data.images.load_image` in TensorFlow's operators, since Serving runs no Python."""
    picture = _upright(_decode(data), _orientation(data))
    size, cover = tf.constant(rule.size), tf.constant([int(length / rule.crop) for length in rule.size])
    shape = tf.shape(picture)[:2]
    scaled = tf.maximum(cover, cover[::-1] * shape // shape[::-1])
    corner = tf.round(tf.cast(scaled - size, tf.float32) / 2)
    # Resampling only the crop keeps the memory small for a picture of any shape.
    cropped = tf.raw_ops.ScaleAndTranslate(
        images=picture[None],
        size=size,
        scale=tf.cast(scaled / shape, tf.float32),
        translation=-corner,
        kernel_type={"bilinear": "triangle", "bicubic": "keyscubic"}[rule.interpolation],
        antialias=True,
    )
    return tf.round(tf.clip_by_value(cropped[0], 0, 255))


def _decode(data: Any) -> Any:
    return tf.cond(
        tf.io.is_jpeg(data),
        lambda: tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(data, 3, expand_animations=False),
    )


def _orientation(data: Any) -> Any:
    """A JPEG's EXIF orientation, from 1 to 8, which TensorFlow's decoder passes over."""
    head = tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=4096), tf.int32)
    # A directory entry is the tag 0x0112, the type "short", the count 1 and the value, in either byte order.
    entries = tf.gather(head, tf.range(4096 - 10)[:, None] + tf.range(10))
    starts = tf.constant([[1, 18, 0, 3, 0, 0, 0, 1], [18, 1, 3, 0, 1, 0, 0, 0]])
    found = tf.reduce_any(tf.reduce_all(entries[:, None, :8] == starts, axis=2), axis=1)
    values = tf.boolean_mask(entries[:, 8] + entries[:, 9], found & tf.io.is_jpeg(data))
    return tf.concat([values, [1]], axis=0)[0]


def _upright(picture: Any, orientation: Any) -> Any:
    def among(*values: int) -> Any:
        return tf.reduce_any(orientation == tf.constant(values))

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(picture, (1, 0, 2)), lambda: picture)
    return tf.reverse(turned, tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)]))
