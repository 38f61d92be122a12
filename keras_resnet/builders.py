"""The public builders. Each returns a plain functional `keras.Model` that takes RGB in 0-255."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras

from keras_resnet.errors import InputError, check_choice, positive
from keras_resnet.files import StrPath
from keras_resnet.models.backbone import feature_extractor
from keras_resnet.models.blocks import check_feature_map
from keras_resnet.models.family import FAMILY, name_of
from keras_resnet.models.input_range import mention_double_scaling
from keras_resnet.models.layers import Layers, Tensor, WeightMismatch
from keras_resnet.models.network import apply_body, apply_head, apply_pooling, apply_scaling
from keras_resnet.models.norms import Norm, is_batch_norm
from keras_resnet.models.plan import plan_stages
from keras_resnet.models.scaling import IMAGENET
from keras_resnet.models.spec import Spec
from keras_resnet.models.stamp import Stamp, wiring_of
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.weights.bundle import Bundle
from keras_resnet.weights.cards import attach_card
from keras_resnet.weights.catalog import find_checkpoint, no_checkpoint, parse_name
from keras_resnet.weights.load import read_checkpoint, read_file

Shape = Sequence[int | None]
_POLICIES = (None, "float32", "mixed_float16", "mixed_bfloat16", "float16", "bfloat16")


class _Unless(str):
    """A default that gives way to what a file of weights says."""


SOFTMAX = _Unless("softmax")


def ResNet(
    spec: Spec,
    include_top: bool = True,
    weights: StrPath | Bundle | None = "default",
    input_tensor: Tensor = None,
    input_shape: Shape | None = None,
    pooling: str | None = None,
    classes: int | None = None,
    classifier_activation: Any = SOFTMAX,
    name: str | None = None,
    *,
    output_stride: int | None = None,
    levels: Sequence[str] | None = None,
    norm: Norm = "batch",
    dtype: str | None = None,
    mean: Any = None,
    std: Any = None,
    **fields: Any,
) -> keras.Model:
    """Build the network that `spec` describes.

    Args:
        include_top: End in global pooling and a classifier.
        weights: "imagenet", a checkpoint's tag, a .safetensors, .keras or .h5 file, or None for random
            weights. The default is "imagenet" where there is a checkpoint.
        input_tensor: A Keras tensor to build on.
        input_shape: (height, width, channels); height and width may be None. By default the size that the
            weights were scored at, or any size without the top.
        pooling: "avg", "max" or None, without the top.
        classes: By default as many as the weights have. Another number gives a new classifier.
        classifier_activation: None gives logits. A head from a file keeps its own, unless this is given.
        name: The model's name.
        output_stride: 8 or 16 trades the last strides for dilation. The weights stay the same.
        levels: Without the top, return a dict of these feature maps, from "C1" to "C5".
        norm: "batch", "frozen", "sync", "group", or a callable that returns a new layer.
        dtype: A Keras dtype policy for the body, such as "mixed_bfloat16". Outputs are float32.
        mean: Taken off the input, in 0-1 units: a number, one per channel, or one per pixel and channel.
            By default what the weights were trained with, or ImageNet's.
        std: Divides the input, likewise.
        **fields: Changes to `spec`, such as `variant`, `shortcut`, `residual`, `groups` or `stem`.
    """
    if not isinstance(spec, Spec):
        raise InputError(f"spec must be a keras_resnet.Spec, not {spec!r}; `build` takes a name")
    spec = spec.replace(**fields)
    # Everything that can be refused without the weights is refused before they are downloaded.
    plan_stages(spec, output_stride)
    _check_outputs(include_top, pooling, levels, classes, classifier_activation)
    check_choice("dtype", getattr(dtype, "name", dtype), _POLICIES)
    shape = _given_shape(input_tensor, input_shape)
    try:
        bundle = read_weights(weights, spec, norm, mean, std)
        rule = (bundle and bundle.resize) or _usual_rule(spec)
        shape = shape or (*(rule.size if include_top else (None, None)), bundle.channels if bundle else 3)
        check_feature_map("input_shape", (None, *shape))
        if bundle:
            if include_top and not (classes or bundle.classes):
                raise WeightMismatch(
                    "its classifier is missing, or is not one dense layer after average pooling with "
                    "nothing in "
                    "front of the network; load the whole model with Keras, or pass include_top=False, "
                    "or classes= for a new one"
                )
            classes = classes or bundle.classes
            bundle = bundle if include_top and classes == bundle.classes else bundle.without_head()
            bundle, output_stride = bundle.for_channels(shape[-1]), output_stride or bundle.output_stride
            if classifier_activation is SOFTMAX and not (classifier_activation := bundle.activation):
                raise WeightMismatch("it does not say what its head ends in; pass classifier_activation=")
        scaling = (bundle.scaling if bundle else IMAGENET.spread(shape[-1])).replace(mean, std)
        scaling.check(shape)
        rule = rule if None in shape else replace(rule, size=shape[:2])
        activation = keras.activations.get(classifier_activation)
        name_of_activation = activation.__name__ if include_top and _is_stock(activation) else None
        imagenet = bool(bundle and bundle.imagenet_head)
        stamp = Stamp(wiring_of(spec), rule, scaling.checksum(), imagenet, name_of_activation, output_stride)

        image = _input(input_tensor, shape)
        layers = Layers(norm, dtype, bundle.layers if bundle else None)
        x = apply_body(apply_scaling(image, scaling, stamp), spec, layers, output_stride)
        if include_top:
            x = apply_head(x, int(classes or spec.default_classes), activation, layers)
        else:
            x = apply_pooling(x, pooling)
        layers.check_all_used()
        if include_top and x.shape[-1] == 1 and name_of_activation == "softmax":
            raise InputError(
                "a softmax over one class is always 1; pass classes=2, "
                "or classifier_activation='sigmoid' or None"
            )
    except WeightMismatch as error:
        network = name_of(spec) or f"this ResNet-{spec.depth}"
        given = "the model" if isinstance(weights, Bundle) else f"weights={str(weights)!r}"
        raise InputError(f"{given} does not fit {network}: {error}") from None
    sources = keras.tree.flatten(keras.utils.get_source_inputs(image))
    model = keras.Model(
        sources[0] if len(sources) == 1 else sources, x, name=name or name_of(spec) or f"resnet{spec.depth}"
    )
    if bundle and bundle.card:
        attach_card(model, replace(bundle.card, resize=rule))
    if input_tensor is not None:
        mention_double_scaling(model)
    return model if levels is None else feature_extractor(model, levels)


def _is_stock(activation: Any) -> bool:
    return getattr(keras.activations, getattr(activation, "__name__", ""), None) is activation


def _check_outputs(include_top: bool, pooling: Any, levels: Any, classes: Any, activation: Any) -> None:
    check_choice("include_top", include_top, (True, False))
    check_choice("pooling", pooling, (None, "avg", "max"))
    if classes is not None:
        positive("classes", classes)
    if levels is not None and (include_top or pooling):
        raise InputError("levels returns feature maps, so it needs include_top=False and pooling=None")
    try:
        keras.activations.get(activation)
    except (ValueError, TypeError):
        raise InputError(f"classifier_activation={activation!r} is unknown; try 'softmax' or None") from None


def _given_shape(input_tensor: Tensor, input_shape: Any) -> tuple[Any, ...] | None:
    shape = None
    if input_shape is not None:
        if not hasattr(input_shape, "__len__") or len(input_shape) != 3 or input_shape[-1] is None:
            raise InputError(
                f"input_shape={input_shape!r} must be (height, width, channels), with channels known"
            )
        shape = tuple(None if size is None else positive("input_shape", size) for size in input_shape)
    if input_tensor is None:
        return shape
    if not keras.backend.is_keras_tensor(input_tensor):
        raise InputError("input_tensor must come from keras.Input; to run on an array, call the model on it")
    actual = tuple(input_tensor.shape)
    check_feature_map("input_tensor", actual)
    if shape and any(None not in pair and pair[0] != pair[1] for pair in zip(shape, actual[1:], strict=True)):
        raise InputError(
            f"input_shape={shape} disagrees with input_tensor, which is {actual[1:]}; give only one"
        )
    return actual[1:]


def _input(input_tensor: Tensor, shape: Shape) -> Tensor:
    return keras.Input(shape, name="image", dtype="float32") if input_tensor is None else input_tensor


def _usual_rule(spec: Spec) -> ResizeRule:
    return ResizeRule((32, 32), crop=1.0) if spec.stem == "cifar" else ResizeRule()


def read_weights(weights: Any, spec: Spec, norm: Norm, mean: Any = None, std: Any = None) -> Bundle | None:
    if isinstance(weights, Bundle):
        return weights
    checkpoint, fits = find_checkpoint(spec, weights), is_batch_norm(norm)
    if checkpoint and fits:
        return read_checkpoint(checkpoint, spec)
    if not checkpoint and weights not in (None, "default"):
        return read_file(weights, spec, mean, std)
    reason = (
        "the checkpoints need a batch norm, which this norm is not" if checkpoint else no_checkpoint(spec)
    )
    if checkpoint and weights != "default":
        raise InputError(f"weights={weights!r}: {reason}; pass weights=None")
    # Someone who names an ImageNet network expects it to be trained; nobody expects that of the others.
    if (
        weights == "default"
        and spec.stem == "imagenet"
        and any(spec.blocks == s.blocks for s in FAMILY.values())
    ):
        warnings.warn(f"starting from random weights: {reason}. weights=None silences this.", stacklevel=4)
    return None


def build(name: str, weights: StrPath | None = "default", **options: Any) -> keras.Model:
    """Build a network by name, such as "resnet50d" or "resnet50.tv_in1k", with the options of `ResNet`."""
    spec, weights = parse_name(name, weights)
    return ResNet(spec, weights=weights, **options)


def preprocess_input(x: Any, data_format: str | None = None) -> Any:
    """Return `x` as it is: the models normalise inside. It is here so that existing programs keep running."""
    return x


def _builder(title: str, architecture: str) -> Callable[..., keras.Model]:
    def builder(
        include_top: bool = True,
        weights: StrPath | None = "default",
        input_tensor: Tensor = None,
        input_shape: Shape | None = None,
        pooling: str | None = None,
        classes: int | None = None,
        classifier_activation: Any = SOFTMAX,
        name: str | None = None,
        **options: Any,
    ) -> keras.Model:
        start = FAMILY[architecture], include_top, weights, input_tensor, input_shape
        return ResNet(*start, pooling, classes, classifier_activation, name, **options)

    builder.__name__ = builder.__qualname__ = title
    builder.__doc__ = f"Build {architecture}.\n{(ResNet.__doc__ or '').partition(chr(10))[2]}"
    return builder


ResNet18 = _builder("ResNet18", "resnet18")
ResNet34 = _builder("ResNet34", "resnet34")
ResNet50 = _builder("ResNet50", "resnet50")
ResNet101 = _builder("ResNet101", "resnet101")
ResNet152 = _builder("ResNet152", "resnet152")
ResNet200 = _builder("ResNet200", "resnet200")
ResNeXt50 = _builder("ResNeXt50", "resnext50_32x4d")
ResNeXt101 = _builder("ResNeXt101", "resnext101_32x8d")
WideResNet50 = _builder("WideResNet50", "wide_resnet50_2")
WideResNet101 = _builder("WideResNet101", "wide_resnet101_2")
ResNet20 = _builder("ResNet20", "resnet20")
ResNet32 = _builder("ResNet32", "resnet32")
ResNet44 = _builder("ResNet44", "resnet44")
ResNet56 = _builder("ResNet56", "resnet56")
ResNet110 = _builder("ResNet110", "resnet110")
ResNet164 = _builder("ResNet164", "resnet164")
ResNet1001 = _builder("ResNet1001", "resnet1001")
ResNet1202 = _builder("ResNet1202", "resnet1202")
