"""A ResNet classifier as a spec and plain arrays, which is the form that can be cut."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np

from keras_resnet.builders import ResNet
from keras_resnet.data.images import noise
from keras_resnet.errors import InputError
from keras_resnet.inference.classifier import Classifier
from keras_resnet.models.backbone import all_layers, bodies
from keras_resnet.models.layers import HEAD, Stored
from keras_resnet.models.plan import output_width
from keras_resnet.models.recognise import spec_of
from keras_resnet.models.scaling import IMAGENET, Scaling
from keras_resnet.models.spec import Spec
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.tasks import SingleLabel, Task
from keras_resnet.weights.bundle import Bundle

Arrays = dict[str, list[np.ndarray]]  # by layer name, in the order of the layer's variables


@dataclass(frozen=True, eq=False)
class Network:
    spec: Spec
    arrays: Arrays  # without a head, it gets a new one when it is built
    scaling: Scaling
    rule: ResizeRule
    classes: int
    task: Task = field(default_factory=SingleLabel)

    @classmethod
    def of(cls, model: keras.Model, spec: Spec, rule: ResizeRule) -> "Network":
        """A model that was just built from `spec`."""
        return cls(spec, _arrays(model), IMAGENET, rule, model.output.shape[-1])

    def build(self, **options: Any) -> keras.Model:
        layers = {name: [Stored(name, value) for value in values] for name, values in self.arrays.items()}
        bundle = Bundle(layers, self.scaling, self.rule)
        options = {"classifier_activation": self.task.activation} | options
        return ResNet(self.spec, weights=bundle, classes=self.classes, **options)

    def for_training(self) -> "Network":
        """With a head that gives the task's targets."""
        return replace(self, arrays=self.arrays | {HEAD: self.task.to_training(self.arrays[HEAD])})

    def trained(self) -> "Network":
        """The reverse of `for_training`."""
        return replace(self, arrays=self.arrays | {HEAD: self.task.to_model(self.arrays[HEAD])})

    def with_weights_of(self, model: keras.Model) -> "Network":
        held = _arrays(model)
        return replace(self, arrays={name: held[name] for name in (*self.arrays, HEAD)})

    def at_size(self, size: tuple[int, int]) -> "Network":
        if size == self.rule.size:
            return self
        # A mean for each pixel fits one size only.
        mean, std = (
            np.mean(v, (0, 1)) if np.ndim(v) == 3 else v for v in (self.scaling.mean, self.scaling.std)
        )
        return replace(self, scaling=Scaling(mean, std), rule=replace(self.rule, size=size))


def read_network(model: keras.Model, rule: ResizeRule | None, task: Task | None = None) -> Network:
    """Take a model apart, or say why that cannot be done."""

    def refusal(reason: str) -> InputError:
        return InputError(f"{model.name} cannot be compressed: {reason}; compress a run of `train` instead")

    found, task = list(bodies(model)), task or SingleLabel()
    if len(found) != 1 or rule is None:
        raise refusal(f"it holds {len(found)} keras_resnet networks, and only a single one can be cut")
    (body, stamp), layers = found[0], list(all_layers(model))
    heads = [layer for layer in layers if isinstance(layer, keras.layers.Dense)]
    if len(heads) != 1 or not task.trainable or (heads[0].units < 2 and task == SingleLabel()):
        raise refusal("its classifier is not one dense layer with a score for each class")
    arrays = {name: values for name, values in _arrays(body).items() if re.match(r"stem_|stage\d+_", name)}
    if any(len(values) != 4 for name, values in arrays.items() if "norm" in name):
        raise refusal("its norms are not batch norms, so removing one channel would change the others")
    if arrays["stem_conv1"][0].shape[2] != 3:
        raise refusal("it does not take RGB pictures")
    rescaling = body.get_layer(stamp.layer_name)
    network = Network(
        spec_of(
            {name: values[0].shape for name, values in arrays.items()},
            stamp.wiring,
            pooled=any(layer.name == "stem_pool" for layer in layers),
        ),
        arrays | {HEAD: [*heads[0].get_weights(), np.zeros(heads[0].units, np.float32)][:2]},
        Scaling.from_affine(rescaling.scale, rescaling.offset),
        rule,
        heads[0].units,
        task,
    )
    pooled = network.arrays[HEAD][0].shape[0] == output_width(network.spec)
    if not (pooled and _answers_alike(model, network)):
        raise refusal("it computes more than a ResNet with average pooling and a dense layer, or is dilated")
    return network


def _answers_alike(model: keras.Model, network: Network) -> bool:
    images = noise((2, *network.rule.size, 3))
    exact = all(layer.compute_dtype == "float32" for layer in all_layers(model))
    own, rebuilt = (
        Classifier(one, task=network.task, resize=network.rule).probabilities(images)
        for one in (model, network.build())
    )
    if network.task.activation:
        own, rebuilt = np.log(own + 1e-9), np.log(rebuilt + 1e-9)
    # The slack is for a GPU's TF32, or for half precision.
    return np.allclose(own, rebuilt, atol=(5e-3 if exact else 0.05) * max(np.abs(own).max(), 1))


def _arrays(model: keras.Model) -> Arrays:
    return {layer.name: layer.get_weights() for layer in all_layers(model) if layer.weights}
