"""The one place that guesses what the outputs of somebody else's model mean."""

import re
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from keras_resnet.card import Card, checked_labels
from keras_resnet.data.images import noise
from keras_resnet.errors import InputError
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import Binary, Embedding, MultiLabel, Regression, SingleLabel, Task, get_task

Ending = Literal["softmax", "sigmoid", "linear", "features"]

_NUMERIC_LOSS = re.compile(r"mean_?(squared|absolute)|\bm[sa]p?e\b|huber|log_?cosh|poisson")
_BINARY_LOSS = re.compile(r"binary|\bbce\b")


def ending_of(model: Any) -> Ending:
    """What a Keras model does last."""
    import keras

    from keras_resnet.weights.cards import final_layers

    for step in final_layers(model):
        kind, activation = type(step).__name__, getattr(getattr(step, "activation", None), "__name__", "")
        for ending in ("softmax", "sigmoid"):
            if ending in (kind.lower(), activation):
                return ending
        if kind.startswith("Global") or kind == "UnitNormalization":
            return "features"
        if kind == "Dense":
            return "linear"
        if kind not in ("Identity", "Flatten", "Reshape", "Dropout", "Cast") and (kind, activation) != (
            "Activation",
            "linear",
        ):
            break
    if not getattr(model, "inputs", None):
        return "linear"
    # Any other last step may hide an activation, so look at what comes out.
    batch, *shape = model.inputs[0].shape
    images = noise((batch or 2, *(n or 64 for n in shape))).astype(np.float32)
    return ending_by_outputs(np.asarray(keras.tree.flatten(model.predict_on_batch(images))[0], np.float32))


def ending_by_outputs(outputs: np.ndarray) -> Ending:
    if outputs.min() < 0 or outputs.max() > 1:
        return "linear"
    # The slack is for bfloat16, which keeps under three digits, and for int8, which rounds small ones to 0.
    sums, slack = outputs.sum(axis=-1), min(0.02 + outputs.shape[-1] / 1000, 0.9)
    return "softmax" if outputs.shape[-1] > 1 and 1 - slack < sums.min() <= sums.max() < 1.02 else "sigmoid"


def complete_card(
    model: str,
    stored: Card | None,
    rule: ResizeRule,
    width: int,
    ending: Ending | None,
    *,
    loss: Any = None,
    labels: Any = None,
    task: str | Task | None = None,
) -> Card:
    """A card that fits the model's `width` outputs, from what is stored, what the user says, and a guess.

    `ending` is None for a file of ours, whose card has it right. `loss` is what the model was compiled with.
    """
    names = (
        checked_labels(labels) if labels is not None else stored.labels if stored and stored.named else None
    )
    card = stored or Card((), rule)
    if task:
        chosen = card.task if card.task.name == task else get_task(task)
    elif card.task != SingleLabel() or (ending is None and width > 1):  # a card's default says nothing
        chosen = (
            Binary()
            if labels is not None and (width, len(names or ())) == (1, 2) and card.task.activation
            else card.task
        )
    else:
        chosen = _guess(ending or "sigmoid", width, names, loss)
    activated = ending in ("softmax", "sigmoid") if ending else bool(card.task.activation) and not card.logits
    if width == 1 and "softmax" in (ending, chosen.activation):
        raise InputError(
            f"{model} has a softmax over one class, which is always 1; give it Dense(2), or a sigmoid"
        )
    count = chosen.name_count(width)
    if names is not None and len(names) != count:
        raise InputError(
            f"{model} has {count} {chosen.names_title} but {len(names)} labels; give one for each"
        )
    logits = bool(chosen.activation) and not activated
    return replace(
        card,
        labels=names or tuple(map(str, range(count))),
        named=names is not None,
        resize=rule,
        task=chosen,
        logits=logits,
    )


def _guess(ending: Ending, width: int, labels: tuple[str, ...] | None, loss: Any) -> Task:
    said = f"{getattr(loss, 'name', '')} {getattr(loss, '__name__', loss)}".lower()
    if ending == "features" and not labels:
        return Embedding()
    if ending == "sigmoid" or (
        ending != "softmax" and (_BINARY_LOSS.search(said) or (width, len(labels or ())) == (1, 2))
    ):
        return Binary() if width == 1 and len(labels or "ab") == 2 else MultiLabel()
    return (
        Regression() if ending != "softmax" and (width == 1 or _NUMERIC_LOSS.search(said)) else SingleLabel()
    )
