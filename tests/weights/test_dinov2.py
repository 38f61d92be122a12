import numpy as np
import pytest

from keras_resnet.weights import dinov2

# Every 64th number of the class token and the mean patch token, from transformers 5.27's `Dinov2Model`.
TRANSFORMERS = {
    (224, 224): [
        -0.9797,
        -5.1258,
        3.1778,
        -0.9216,
        -0.1454,
        5.2796,
        -0.4588,
        -2.0619,
        1.7961,
        -0.4552,
        0.5077,
        4.5404,
    ],
    (98, 182): [
        0.541,
        -4.5699,
        2.9708,
        0.2755,
        1.4352,
        5.051,
        0.2003,
        -3.2455,
        1.8553,
        1.2688,
        0.9703,
        4.7735,
    ],
}


@pytest.mark.parametrize("size", TRANSFORMERS)
def test_it_gives_the_features_that_transformers_does(size):
    y, x, channel = np.mgrid[: size[0], : size[1], :3]
    waves = np.float32(127.5 + 127.5 * np.sin(x * (channel + 1) / 17 + y * y / 900))
    (features,) = dinov2.build(size).predict_on_batch(waves[None])
    np.testing.assert_allclose(features[::64], TRANSFORMERS[size], atol=5e-4)
