"""The model to be exported: what it computes, what it takes, and what its outputs mean."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import keras
import tensorflow as tf

from keras_resnet.card import Card
from keras_resnet.detector import UNKNOWN
from keras_resnet.errors import InputError
from keras_resnet.export.graph.fold import fold
from keras_resnet.export.graph.nodes import Graph, Node
from keras_resnet.export.graph.rebuild import in_float32_at
from keras_resnet.export.graph.trace import trace
from keras_resnet.export.options import PREPROCESSING, Options
from keras_resnet.inference.guessing import Ending, complete_card
from keras_resnet.inference.sources import load_keras
from keras_resnet.models.backbone import embedding_model
from keras_resnet.models.input_range import check_preprocessing
from keras_resnet.models.unknown import with_unknown
from keras_resnet.progress import say
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import Embedding
from keras_resnet.text import one_line
from keras_resnet.weights.cards import resize_rule_of

LOGITS = "outputs"  # of a model whose task still needs its activation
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
    meaning: Card | None  # None where the outputs are not one vector for each picture
    takes_pictures: bool  # whether its input is known to be RGB 0-255

    @property
    def card(self) -> Card | None:
        """What its files say about themselves."""
        return self.meaning if self.takes_pictures else None

    @cached_property
    def digest(self) -> str:
        """The same for two exports of one model."""
        content = hashlib.sha256(
            repr((self.size, self.card and self.card.to_json(), *self.graph.outputs)).encode()
        )
        for node in self.graph.nodes.values():
            content.update(node.op.encode())
            for part in (node.weights.kernel, node.weights.bias) if node.weights else ():
                content.update(part.tobytes())
        return content.hexdigest()[:16]


def trace_model(model: Any, options: Options, fixed_size: bool = False) -> TracedModel:
    model, card = load_keras(model)
    own_rule, loss = card.resize if card else resize_rule_of(model), getattr(model, "loss", None)
    rule, preprocess = options.resize or own_rule or ResizeRule(), _preprocessing(options.preprocess)
    height, width, channels = _input_shape(model)
    size = options.height_and_width or (height or rule.size[0], width or rule.size[1])
    check_preprocessing(
        model, None if options.preprocess in (None, "none") else lambda x: preprocess(tf.constant(x))
    )
    if options.embedding:
        model, card = embedding_model(model), None
    exact = in_float32_at(model, size)
    as_trained = options.unknown and card and size == card.resize.size
    both = with_unknown(exact, card) if as_trained else None
    if card and card.detector:
        if options.unknown and not both:
            say(f"{model.name} was resized, wrapped or trained further, so its files have no `unknown`.")
        card = replace(card, detector=None)
    run: Forward = partial(_run, both or exact, preprocess)
    graph = _graph(model.name, run, (*size, channels))

    end, *others = (graph.nodes[name] for name in graph.outputs.values())
    ending, meaning = _ending(graph.before_reshapes(end.name)), None
    if len(others) > bool(both) or len(end.shape) != 2:
        if options.labels is not None or options.activation or options.task:
            raise InputError(
                f"{model.name} does not give one score for each class; export it without labels, "
                "task or activation"
            )
    else:
        if options.activation and ending in ("softmax", "sigmoid") and ending != options.activation:
            raise InputError(f"{model.name} ends in a {ending} already; export it without an activation")
        added = options.activation if options.activation != ending else None
        said = {
            "loss": loss,
            "labels": options.labels,
            "task": Embedding() if options.embedding else options.task,
        }
        meaning = complete_card(
            model.name, card, replace(rule, size=size), end.shape[1], added or ending, **said
        )
        if meaning.logits and not (options.task or loss or card):
            say(f"Taking {model.name}'s outputs as logits. If they are amounts, give --task regression.")
        run = partial(_named, run, LOGITS if meaning.logits else meaning.task.output_name, added)
    free = getattr(model, "inputs", None) and not (
        fixed_size or options.height_and_width or (height and width)
    )
    if free and not (meaning and meaning.labels):  # no resize rule ties a backbone to a size
        graph = _graph(model.name, run, (height, width, channels))
    elif meaning:
        output = LOGITS if meaning.logits else meaning.task.output_name
        graph = (
            _graph(model.name, run, (*size, channels))
            if added
            else Graph(graph.nodes, dict(zip((output, UNKNOWN), graph.outputs.values(), strict=False)))
        )
    takes_pictures = own_rule is not None or options.preprocess is not None
    if meaning and meaning.labels and not takes_pictures:
        say(
            f"Nothing says what input range {model.name} expects, so its files take just what it takes and "
            f"carry no labels. For files that take RGB 0-255, {NAME_THE_RANGE}."
        )
    return TracedModel(model.name, run, graph, size, meaning, takes_pictures)


def _ending(last: Node) -> Ending:
    endings: dict[str, Ending] = {"Softmax": "softmax", "Sigmoid": "sigmoid"}
    return endings.get(last.op, "features" if last.op in ("Mean", "Max", "Mul") else "linear")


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


def _named(run: Forward, name: str, activation: str | None, image: Any) -> dict[str, Any]:
    (_, outputs), *unknown = run(image).items()
    return {name: getattr(tf.nn, activation)(outputs) if activation else outputs, **dict(unknown)}
