"""DINOv2-small (Oquab et al., Apache-2.0), a vision transformer whose features teach a ResNet."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops
from safetensors.numpy import load_file

from keras_resnet.weights.checkpoints import DINOV2
from keras_resnet.weights.download import fetch

MEGABYTES = 88
PATCH, WIDTH, HEADS, DEPTH, GRID = 14, 384, 6, 12, 37
MEAN, STD = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])


def build(size: tuple[int, int]) -> keras.Model:
    """From RGB 0-255, in sides that are multiples of 14, to the class token and the mean patch token."""
    stored = load_file(fetch(DINOV2))

    def weighted(layer: keras.Layer, x: Any, *weights: np.ndarray) -> Any:
        x = layer(x)
        layer.set_weights(weights)
        return x

    def dense(x: Any, name: str, scale: Any = 1.0, activation: str | None = None) -> Any:
        kernel, bias = stored[f"{name}.weight"].T * scale, stored[f"{name}.bias"] * scale
        layer = layers.Dense(len(bias), activation, kernel_initializer="zeros", dtype="float32")
        return weighted(layer, x, kernel, bias)

    def norm(x: Any, name: str) -> Any:
        layer = layers.LayerNormalization(epsilon=1e-6, dtype="float32")
        return weighted(layer, x, stored[f"{name}.weight"], stored[f"{name}.bias"])

    def attention(x: Any, name: str) -> Any:
        def heads(part: str, scale: float = 1.0) -> Any:
            split = ops.reshape(dense(x, f"{name}.{part}", scale), (-1, x.shape[1], HEADS, WIDTH // HEADS))
            return ops.transpose(split, (0, 2, 1, 3))

        scores = ops.matmul(heads("query", (WIDTH // HEADS) ** -0.5), ops.swapaxes(heads("key"), 2, 3))
        mixed = ops.matmul(ops.softmax(scores), heads("value"))
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, x.shape[1], WIDTH))

    image = keras.Input((*size, 3))
    x = layers.Normalization(mean=MEAN, variance=STD**2, dtype="float32")(image)
    kernel, bias = (stored[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias"))
    x = weighted(layers.Conv2D(WIDTH, PATCH, PATCH, dtype="float32"), x, kernel.transpose(2, 3, 1, 0), bias)
    x = ops.pad(ops.reshape(x, (-1, x.shape[1] * x.shape[2], WIDTH)), ((0, 0), (1, 0), (0, 0)))
    x = x + _class_token_and_places(stored, size)
    for name in (f"encoder.layer.{number}" for number in range(DEPTH)):
        y = attention(norm(x, f"{name}.norm1"), f"{name}.attention.attention")
        y = dense(y, f"{name}.attention.output.dense", stored[f"{name}.layer_scale1.lambda1"])
        x = x + y
        y = dense(norm(x, f"{name}.norm2"), f"{name}.mlp.fc1", activation="gelu")
        x = x + dense(y, f"{name}.mlp.fc2", stored[f"{name}.layer_scale2.lambda1"])
    x = norm(x, "layernorm")
    return keras.Model(image, ops.concatenate([x[:, 0], ops.mean(x[:, 1:], axis=1)], axis=1), name="dinov2")


def _class_token_and_places(stored: dict[str, np.ndarray], size: tuple[int, int]) -> np.ndarray:
    places = stored["embeddings.position_embeddings"][0]
    rows, columns = (_bicubic(side // PATCH) for side in size)
    grid = np.einsum("ri,ijc,sj->rsc", rows, places[1:].reshape(GRID, GRID, -1), columns, optimize=True)
    first = stored["embeddings.cls_token"][0] + places[:1]
    return np.concatenate([first, grid.reshape(-1, WIDTH)]).astype(np.float32)[None]


def _bicubic(count: int) -> np.ndarray:
    """PyTorch's resampling as a matrix. Its cubic has a slope of -0.75, and Pillow's -0.5."""
    centres = (np.arange(count)[:, None] + 0.5) * GRID / count - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    far = np.abs(taps - centres)
    weights = np.where(far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (((far - 5) * far + 8) * far - 4))
    return np.einsum("ct,ctg->cg", weights, np.eye(GRID)[taps.clip(0, GRID - 1)])
