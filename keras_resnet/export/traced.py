"""The model to be exported: what it computes, what it takes, and what its outputs mean."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from keras_resnet.card import Card, ResizeRule
from keras_resnet.errors import InputError
from keras_resnet.export.graph.fold import fold
from keras_resnet.export.graph.nodes import Graph, Node
from keras_resnet.export.graph.rebuild import in_float32_at
from keras_resnet.export.graph.trace import trace
from keras_resnet.export.options import PREPROCESSING, Options
from keras_resnet.inference.sources import load_keras
from keras_resnet.progress import say
from keras_resnet.tasks import SingleLabel, Task
from keras_resnet.text import one_line
from keras_resnet.weights.cards import resize_rule_of

PROBABILITIES = "probabilities"
FEATURES = "features"
NAME_THE_RANGE = (
    f"name its preprocessing with --preprocess (preprocess= in Python): {', '.join(PREPROCESSING)}"
)

Forward = Callable[[Any], dict[str, Any]]


@dataclass(frozen=True)
class TracedModel:
    name: str
    run: Forward  # Keras's own answer, which every file is held to
    graph: Graph
    size: tuple[int, int]  # for checks and for TFLite, where the graph leaves it free
    card: Card | None  # None for a backbone, and for a model whose input range nobody has told us

    task: Task = field(default_factory=SingleLabel)

    @property
    def is_classifier(self) -> bool:
        return list(self.graph.outputs) == [PROBABILITIES]


def trace_model(model: Any, options: Options) -> TracedModel:
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            "export needs Keras's TensorFlow back end; save the model, and set KERAS_BACKEND=tensorflow"
        )
    model, card = load_keras(model)
    own_rule = card.resize if card else resize_rule_of(model)
    rule = options.resize or own_rule or ResizeRule()
    height, width, channels = _input_shape(model)
    size = options.height_and_width or (height or rule.size[0], width or rule.size[1])
    run: Forward = partial(_run, in_float32_at(model, size), _preprocessing(options.preprocess))
    graph = _graph(model.name, run, (*size, channels))

    labels = tuple(map(str, options.labels)) if options.labels is not None else card.labels if card else None
    end, *others = (graph.nodes[name] for name in graph.outputs.values())
    last = graph.before_reshapes(end.name)
    is_logits = last.op not in ("Softmax", "Sigmoid")
    if (
        others
        or len(end.shape) != 2
        or (is_logits and not labels and (last.op != "dense" or last.activation))
    ):
        if options.labels is not None:
            raise InputError(f"{model.name} does not give one score for each class; export it without labels")
        if getattr(model, "inputs", None) and not (options.height_and_width or (height and width)):
            graph = _graph(model.name, run, (height, width, channels))  # no resize rule ties it to a size
        return TracedModel(model.name, run, graph, size, None)

    classes = end.shape[1]
    if labels is not None and len(labels) != classes:
        raise InputError(f"{model.name} has {classes} classes but {len(labels)} labels; give one for each")
    run, graph = _ending_in_probabilities(run, graph, end, is_logits)
    if own_rule is None and options.preprocess is None:
        say(
            f"Nothing says what input range {model.name} expects, so its files take just what it takes and "
            f"carry no labels. For files that take RGB 0-255, {NAME_THE_RANGE}."
        )
        return TracedModel(model.name, run, graph, size, None)
    rule = replace(rule, size=size)
    labels = labels or tuple(map(str, range(classes)))
    return TracedModel(
        model.name, run, graph, size, replace(card or Card(labels, rule), labels=labels, resize=rule)
    )


def _graph(name: str, run: Forward, shape: tuple[int | None, ...]) -> Graph:
    try:
        return fold(trace(run, (None, *shape)))
    except InputError:
        raise
    except (ValueError, tf.errors.OpError) as error:
        raise InputError(
            f"{name} cannot run on pictures of shape {shape} ({one_line(error)}); give another size"
        ) from error


def _input_shape(model: keras.Model) -> tuple[Any, Any, int]:
    if not model.built:
        raise InputError(f"{model.name} has no weights yet; call or train it before exporting it")
    shapes = [tuple(tensor.shape) for tensor in getattr(model, "inputs", None) or []] or [
        (None, None, None, 3)
    ]
    if [len(shape) for shape in shapes] != [4]:
        raise InputError(
            f"{model.name} takes {shapes}; export needs one input, (batch, height, width, channels)"
        )
    _, height, width, channels = shapes[0]
    return height, width, channels or 3


def _preprocessing(preprocess: Any) -> Callable[[Any], Any]:
    if callable(preprocess):
        return preprocess
    if preprocess in (None, "none"):
        return lambda image: image
    if preprocess == "unit":
        return lambda image: image / 255
    return partial(keras.applications.imagenet_utils.preprocess_input, mode=preprocess)


def _run(model: keras.Model, preprocess: Callable[[Any], Any], image: Any) -> dict[str, Any]:
    outputs = model(preprocess(tf.cast(image, tf.float32)), training=False)
    tensors = keras.tree.flatten(outputs)
    if isinstance(outputs, dict) and len(outputs) == len(tensors):
        names, tensors = list(outputs), list(outputs.values())
    else:
        names = [FEATURES] if len(tensors) == 1 else getattr(model, "output_names", [])
    names = [re.sub(r"\W", "_", str(name), flags=re.ASCII) for name in names]
    if len(set(names)) != len(tensors):
        names = [f"{FEATURES}_{index}" for index in range(len(tensors))]
    return dict(zip(names, tensors, strict=True))


def _ending_in_probabilities(run: Forward, graph: Graph, end: Node, is_logits: bool) -> tuple[Forward, Graph]:
    op, activation = ("Softmax", tf.nn.softmax) if end.shape[1] > 1 else ("Sigmoid", tf.sigmoid)
    if is_logits:
        end = Node(PROBABILITIES, op, (end.name,), end.shape, call=lambda inputs: activation(*inputs))

    def probabilities(image: Any) -> dict[str, Any]:
        (scores,) = run(image).values()
        return {PROBABILITIES: activation(scores) if is_logits else scores}

    return probabilities, Graph(graph.nodes | {end.name: end}, {PROBABILITIES: end.name})
