"""Write a graph as a SavedModel, ready for TensorFlow Serving."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_resnet.card import CARD_FILE, Card
from keras_resnet.detector import UNKNOWN
from keras_resnet.export.formats import SAVEDMODEL
from keras_resnet.export.formats.encoded import load_pictures
from keras_resnet.export.graph.execute import Executor
from keras_resnet.export.graph.nodes import INPUT, Graph
from keras_resnet.export.options import Options
from keras_resnet.inference.runtimes import UNKNOWN_SIGNATURE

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
    module.weights = executor.use_variables()
    shape = graph.input_shape(batch)

    def network(image: Any) -> dict[str, Any]:
        return executor(image)

    whole = module.network = tf.function(network, [tf.TensorSpec(shape, name=INPUT)], autograph=False)
    signatures = {}

    def offer(name: str, encoded_name: str, outputs: list[str]) -> None:
        def serve(image: Any) -> dict[str, Any]:
            return {key: value for key, value in whole(image).items() if key in outputs}

        signatures[name] = tf.function(serve, whole.input_signature, autograph=False)
        if card and shape[-1] in (1, 3):
            signatures[encoded_name] = tf.function(
                lambda image_bytes: serve(module.load(image_bytes)),
                [tf.TensorSpec([batch], tf.string, ENCODED_INPUT)],
                autograph=False,
            )

    if card:
        module.load = tf.function(lambda files: load_pictures(files, card.resize, shape[-1]), autograph=False)
    # A second output would change the form of Serving's replies, so it has signatures of its own.
    tells = bool(card) and UNKNOWN in graph.outputs
    offer("serving_default", ENCODED_SIGNATURE, list(graph.outputs)[: -1 if tells else None])
    if tells:
        offer(UNKNOWN_SIGNATURE, f"encoded_{UNKNOWN_SIGNATURE}", list(graph.outputs))
    module.serve = signatures["serving_default"]
    tf.saved_model.save(module, path, signatures)
    if card:
        (path / "assets.extra").mkdir()
        (path / "assets.extra" / CARD_FILE).write_text(card.to_json(), encoding="utf-8")


class _Executor(Executor):
    def biased(self, y: Any, bias: Any, grouped: bool) -> Any:
        # Without oneDNN, TensorFlow fuses BiasAdd into a kernel that cannot do groups.
        return y + bias if grouped else tf.nn.bias_add(y, bias)
