"""timm and torchvision state dicts, read from safetensors without torch."""

import json
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors import safe_open

from keras_resnet.models.layers import HEAD, Stored, WeightMismatch
from keras_resnet.models.plan import final_norm, plan_stages, plan_stem
from keras_resnet.models.scaling import IMAGENET
from keras_resnet.models.spec import Spec
from keras_resnet.weights.bundle import FIRST_CONV, Bundle, has_thousand_classes

# What DataParallel and torch.compile put before every name.
_WRAPPERS = ("module.", "_orig_mod.")
_LARGE = 1 << 16  # bytes


def read_state_dict(path: Path, spec: Spec) -> Bundle:
    tensors = {_unwrapped(key): value for key, value in _tensors(path) if "num_batches_tracked" not in key}
    _check_variant(tensors, spec)
    names = torch_names(spec)
    if not any(name in tensors for name in names[HEAD]):
        del names[HEAD]
    wanted = dict.fromkeys(name for layer in names.values() for name in layer)
    for fault, found in (
        ("missing", [name for name in wanted if name not in tensors]),
        ("extra", [name for name in tensors if name not in wanted]),
    ):
        if found:
            more = f" and {len(found) - 3} more" if len(found) > 3 else ""
            raise WeightMismatch(f"{fault} tensors: {', '.join(found[:3])}{more}")
    if tensors[names[FIRST_CONV][0]].ndim != 4:
        raise WeightMismatch(f"its {names[FIRST_CONV][0]} is not a convolution's kernel")
    layers = {
        layer: [Stored(name, _keras_layout(tensors[name], layer)) for name in own]
        for layer, own in names.items()
    }
    scaling = IMAGENET.spread(layers[FIRST_CONV][0].value.shape[2])
    return Bundle(layers, scaling, imagenet_head=has_thousand_classes(layers))


def torch_names(spec: Spec) -> dict[str, list[str]]:
    """For each of our layers, the names of its tensors in timm's layout, which torchvision shares."""
    v2 = spec.preactivation
    convs, norms = {}, {}
    stem = plan_stem(spec)
    if v2:
        convs[stem[0].name], norms[final_norm(spec)] = "stem.conv", "norm"
    else:
        for i, conv in enumerate(stem):
            convs[conv.name] = f"conv1.{3 * i}" if spec.deep_stem else "conv1"
            norms[conv.norm] = "bn1" if conv is stem[-1] else f"conv1.{3 * i + 1}"
    for s, stage in enumerate(plan_stages(spec)):
        for b, block in enumerate(stage):
            prefix = f"stages.{s}.blocks.{b}" if v2 else f"layer{s + 1}.{b}"
            for i, conv in enumerate(block.convs, 1):
                convs[conv.name], norms[conv.norm] = (
                    f"{prefix}.conv{i}",
                    f"{prefix}.{'norm' if v2 else 'bn'}{i}",
                )
            if block.projection and v2:
                convs[block.projection.name] = f"{prefix}.downsample.conv"
            elif block.projection:
                first = 1 if spec.variant == "v1d" else 0  # after the pool
                convs[block.projection.name] = f"{prefix}.downsample.{first}"
                norms[block.projection.norm] = f"{prefix}.downsample.{first + 1}"
    head = "head.fc" if v2 else "fc"
    statistics = ("weight", "bias", "running_mean", "running_var")
    return {
        **{ours: [f"{theirs}.weight"] for ours, theirs in convs.items()},
        **{ours: [f"{theirs}.{part}" for part in statistics] for ours, theirs in norms.items()},
        HEAD: [f"{head}.weight", f"{head}.bias"],
    }


def _tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Large kernels are views of the file: they are copied when transposed, and once is enough."""
    with safe_open(path, "numpy") as file:  # which checks the header's offsets
        data = np.asarray(np.memmap(path, mode="r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = json.loads(data[8:start].tobytes())
        for key in list(file.keys()):
            shape, (first, last) = header[key]["shape"], header[key]["data_offsets"]
            if header[key]["dtype"] == "F32" and len(shape) == 4 and last - first > _LARGE:
                yield key, data[start + first : start + last].view("<f4").reshape(shape)
            else:
                yield key, file.get_tensor(key)


def _unwrapped(key: str) -> str:
    while key.startswith(_WRAPPERS):
        key = key.partition(".")[2]
    return key


def _check_variant(tensors: dict[str, np.ndarray], spec: Spec) -> None:
    if "stem.conv.weight" in tensors:
        variant = "v2"
    elif any(".downsample.2." in name for name in tensors):
        variant = "v1d"
    elif "conv1.0.weight" in tensors:
        variant = "v1c"
    elif "conv1.weight" in tensors:
        variant = "v1b"  # v1 has the same shapes, but neither library builds it
    else:
        raise WeightMismatch(
            "missing tensors: it has no stem (conv1.weight) in timm's or torchvision's layout"
        )
    if variant != spec.architecture.variant:
        raise WeightMismatch(f"it holds variant {variant}, not {spec.variant}; pass variant={variant!r}")


def _keras_layout(tensor: np.ndarray, layer: str) -> np.ndarray:
    tensor = tensor.astype("float32", copy=False)
    if layer == HEAD and tensor.ndim > 1:
        return tensor.reshape(len(tensor), -1).T  # timm's v2 head is a 1×1 convolution
    return tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
