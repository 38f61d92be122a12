"""The catalog, the download, and what can be done with a real checkpoint."""

from dataclasses import replace

import keras
import numpy as np
import pytest

import keras_resnet
from keras_resnet import InputError, KerasResNetError, ResizeRule, ResNet18
from keras_resnet.data.images import load_image
from keras_resnet.models.family import FAMILY
from keras_resnet.weights.cards import card_of, resize_rule_of
from keras_resnet.weights.catalog import is_model_name, resolve
from keras_resnet.weights.checkpoints import CHECKPOINTS
from keras_resnet.weights.download import fetch
from keras_resnet.weights.imagenet import imagenet_card

RULE = ResizeRule((224, 224), 0.95, "bicubic")
PICTURES = np.random.default_rng(0).uniform(0, 255, (2, 64, 64, 3)).astype("float32")


@pytest.fixture(scope="module")
def model():
    return ResNet18()


@pytest.fixture(scope="module")
def body():
    return ResNet18(include_top=False, levels=["C1", "C5"])


def test_default_tags():
    names = ("resnet18", "resnet34", "resnet50", "resnet50d", "resnet101", "resnet152")
    assert [resolve(name)[1].tag for name in names] == ["a1_in1k"] * 3 + ["ra2_in1k"] + ["a1h_in1k"] * 2
    assert resolve("resnet50.tv_in1k") == resolve("resnet50", "tv_in1k") != resolve("resnet50", "imagenet")
    assert resolve("resnet20")[1] is resolve("resnet50", None)[1] is resolve("resnet50", "a.keras")[1] is None


def test_every_checkpoint_can_be_reached_and_is_permissive():
    assert all(resolve(checkpoint.name)[1] is checkpoint for checkpoint in CHECKPOINTS)
    assert {checkpoint.licence for checkpoint in CHECKPOINTS} == {"Apache-2.0", "BSD-3-Clause"}


def test_files_named_after_a_model_are_not_model_names():
    assert is_model_name("resnet50") and is_model_name("resnet50.tv_in1k")
    assert not any(
        map(is_model_name, ["resnet50.onnx", "resnet50.int8.tflite", "resnet50/", "runs/resnet50"])
    )


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("resnet5", "default", "did you mean .*resnet50"),
        ("resnet50.best", "default", "a1_in1k, tv2_in1k, tv_in1k"),
        ("resnet50.tv_in1k", "a1_in1k", "give only one"),
        ("resnet200", "imagenet", "no pretrained checkpoint.*nearest.* resnet200d"),
        ("resnetv1_50", "imagenet", "nearest that has one is resnet50;"),
    ],
)
def test_unknown_names_say_what_there_is(name, weights, message):
    with pytest.raises(InputError, match=message):
        resolve(name, weights)


@pytest.mark.parametrize("options", [{"variant": "v1c"}, {"norm": "group"}])
def test_no_checkpoint_is_an_error_if_asked_for_and_otherwise_a_warning(options):
    with pytest.raises(InputError, match="weights=None"):
        ResNet18(weights="imagenet", **options)
    with pytest.warns(UserWarning, match="random weights"):
        ResNet18(**options)


def test_cached_weights_load_offline_and_a_failed_download_says_what_to_do(tmp_path, python, model):
    script = """
from keras_resnet.weights.catalog import resolve
from keras_resnet.weights.download import fetch
print(fetch(resolve("resnet18")[1].download))
"""
    offline = {"HF_HUB_OFFLINE": "1", "KERAS_RESNET_CACHE": str(tmp_path)}
    cached = python("-c", script, env=offline).stdout.strip()
    offline["HF_HUB_CACHE"] = str(tmp_path / "empty")
    by_hand = tmp_path / "weights/resnet18.a1_in1k.safetensors"
    message = python("-c", script, env=offline, check=False).stderr.splitlines()[-1]
    assert resolve("resnet18")[1].download.url in message and str(by_hand) in message
    by_hand.parent.mkdir()
    by_hand.symlink_to(cached)
    assert python("-c", script, env=offline).stdout.strip() == str(by_hand)


def test_a_file_with_the_wrong_hash_is_refused():
    with pytest.raises(KerasResNetError, match="SHA-256"):
        fetch(resolve("resnet18")[1].download._replace(sha256="0" * 64))


def test_labels(model, shared):
    image = load_image(shared / "data/odd-images/same-picture/reference.png", RULE)
    best, _ = keras_resnet.decode_predictions(model(np.stack([image, image])), top=3)
    assert best[0][:2] == ("n02099601", "golden_retriever") and best[0][2] > best[1][2] > best[2][2]
    assert len({label.lower() for label in imagenet_card(RULE).labels}) == 1000
    with pytest.raises(InputError, match="preds"):
        keras_resnet.decode_predictions(np.zeros((1, 5)))


def test_loading_keeps_the_initializers_in_the_config(model):
    config = model.get_layer("stem_conv1").get_config()["kernel_initializer"]
    assert (config["class_name"], config["config"]["mode"]) == ("VarianceScaling", "fan_out")


def test_new_head_on_a_pretrained_body(model):
    tuned = ResNet18(
        classes=5, variant="v1", input_shape=(96, 128, 3), norm="frozen", zero_init_residual=True
    )
    for name in ("stem_conv1", "stage4_block2_norm2"):
        np.testing.assert_array_equal(
            tuned.get_layer(name).get_weights()[0], model.get_layer(name).weights[0]
        )
    assert (tuned.output_shape, card_of(tuned)) == ((None, 5), None)
    assert resize_rule_of(tuned) == replace(RULE, size=(96, 128))


def test_card_survives_nesting_and_a_plain_save(model, tmp_path):
    keras.Sequential([keras.Input((224, 224, 3)), model, keras.layers.Identity()]).save(tmp_path / "m.keras")
    assert card_of(keras.saving.load_model(tmp_path / "m.keras")) == imagenet_card(RULE)


def test_only_the_imagenet_head_has_a_card(model, body):
    pooled = model.get_layer("avg_pool").output
    for output in (pooled, keras.layers.Dense(1000)(pooled), model.output[:, :10]):
        other = keras.Model(model.input, output)
        assert (card_of(other), resize_rule_of(other)) == (None, RULE)
    assert (card_of(body), resize_rule_of(body)) == (None, RULE)
    assert card_of(keras_resnet.ResNet(FAMILY["resnet20"], classes=1000)) is None
    assert resize_rule_of(keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Dense(2)])) is None


@pytest.mark.parametrize("channels", [4, 13])
def test_colours_repeated_over_more_channels_look_like_rgb(channels, body):
    wide = ResNet18(include_top=False, input_shape=(None, None, channels))
    np.testing.assert_allclose(wide(PICTURES[..., np.arange(channels) % 3]), body(PICTURES)["C5"], atol=1e-3)


def test_one_channel_looks_like_grey_rgb_away_from_the_padding(body):
    grey = ResNet18(include_top=False, input_shape=(None, None, 1), levels=["C1"])
    ours, expected = grey(PICTURES[..., :1])["C1"], body(PICTURES[..., [0, 0, 0]])["C1"]
    np.testing.assert_allclose(ours[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], atol=1e-3)


def test_the_manual_lists_the_catalog(project):
    page = (project / "docs/weights.md").read_text("utf-8")
    for c in CHECKPOINTS:
        rule = f"{c.resize.size[0]} | {c.resize.crop} | {c.resize.interpolation}"
        assert (
            f"| `{c.name}` | {c.score:.2f} | {rule} | {c.licence} | {'yes' if c.sha256 else 'no'} |" in page
        )
