"""What a model knows travels with it, and what we made up matches nothing."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_resnet
from keras_resnet import Card, Classifier, InputError, ResizeRule, ResNet, Spec, evaluate, save_model

SPEC, SHAPE = Spec((1, 1, 1), (4, 4, 8)), (32, 32, 3)
CARD = Card(("10", "2", "1"), ResizeRule(SHAPE[:2], 0.9, "bicubic", stretch=True, levels=(-1e-7, 3e20)))
PICTURES = np.random.default_rng(0).uniform(0, 255, (2, *SHAPE)).astype("float32")


def network(**options):
    return ResNet(SPEC, **{"input_shape": SHAPE, "classes": 3} | options)


def on_body(*head, front=()):
    return keras.Sequential([keras.Input(SHAPE), *front, ResNet(SPEC, False), *head])


def save(model, path):
    model.save_weights(path) if path.name.endswith(".weights.h5") else model.save(path)
    return path


@pytest.mark.parametrize(
    "make", [network, lambda: on_body(layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax"))]
)
def test_the_card_survives_stock_keras(make, tmp_path):
    save_model(make(), tmp_path / "model.keras", CARD)
    loaded = keras_resnet.Run(tmp_path).load_model()
    again = keras.saving.load_model(save(loaded, tmp_path / "again.keras"))
    nested = keras.Sequential([keras.Input(SHAPE), layers.RandomFlip(), again])
    exported = keras_resnet.export.to_onnx(tmp_path / "again.keras", tmp_path / "m.onnx").path
    for model in (loaded, again, nested, exported, ResNet(SPEC, weights=tmp_path / "again.keras")):
        assert Classifier(model).card == CARD


def test_a_new_head_keeps_the_resize_rule_and_not_the_labels(tmp_path):
    save_model(model := network(), tmp_path / "m.keras", CARD)
    head = layers.Dense(3, "softmax", name="predictions")
    other = keras.Model(model.input, head(model.get_layer("avg_pool").output))
    for one in (other, save(other, tmp_path / "other.keras")):
        assert (Classifier(one).card.resize, Classifier(one).card.named) == (CARD.resize, False)


def test_numbers_that_we_made_up_match_no_folder(make_photos, tmp_path):
    photos, model = make_photos(tmp_path / "photos", dict.fromkeys("012", 1)), network()
    for one in (model, keras_resnet.export.to_onnx(model, tmp_path / "m.onnx").path):
        with pytest.raises(InputError, match="no names"):
            evaluate(one, photos)
    assert evaluate(Classifier(model, labels=list("012")), photos).images == 3


@pytest.mark.parametrize(
    ("labels", "cause"),
    [("aab", "repeat 'a'"), (["a", " ", "c"], "empty"), ("ab", "3 classes but 2"), ("", "but 0")],
)
def test_bad_labels_are_refused_everywhere(labels, cause, tmp_path):
    model, labels = network(), list(labels)
    for use in (
        lambda: save_model(model, tmp_path / "m.keras", Card(labels, CARD.resize)),
        lambda: Classifier(model, labels=labels),
        lambda: keras_resnet.export.to_onnx(model, tmp_path / "m.onnx", labels=labels),
    ):
        with pytest.raises(InputError, match=cause):
            use()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file", ["m.keras", "m.h5", "m.weights.h5"])
@pytest.mark.parametrize(
    "options", [{"classifier_activation": "sigmoid"}, {"classifier_activation": None}, {"output_stride": 4}]
)
def test_weights_from_a_file_give_the_saved_models_outputs(options, file, tmp_path):
    model = network(**options)
    np.testing.assert_array_equal(
        ResNet(SPEC, weights=save(model, tmp_path / file))(PICTURES), model(PICTURES)
    )


def test_a_users_head_keeps_its_activation_or_is_refused(tmp_path):
    model = on_body(
        layers.GlobalAveragePooling2D(), layers.Dropout(0.1), layers.Dense(3), layers.Activation("sigmoid")
    )
    loaded = ResNet(SPEC, weights=save(model, tmp_path / "m.keras"), input_shape=SHAPE)
    np.testing.assert_array_equal(loaded(PICTURES), model(PICTURES))
    model.pop()
    with pytest.raises(InputError, match="pass classifier_activation"):
        ResNet(SPEC, weights=save(model, tmp_path / "m.weights.h5"))


@pytest.mark.parametrize("file", ["m.keras", "m.h5", "m.weights.h5"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: on_body(layers.GlobalMaxPooling2D(name="pool"), layers.Dense(3, "softmax")),
        lambda: on_body(
            layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax"), front=[layers.Rescaling(1 / 255)]
        ),
        lambda: on_body(
            layers.GlobalAveragePooling2D(), layers.UnitNormalization(), layers.Dense(3, "softmax")
        ),
    ],
)
def test_a_head_that_would_lose_its_meaning_is_refused(make, file, tmp_path):
    with pytest.raises(InputError, match="not one dense layer"):
        ResNet(SPEC, weights=save(make(), tmp_path / file), classifier_activation="softmax")


@pytest.mark.parametrize("scale", [1 / 255, 1])
def test_scaling_in_front_of_our_network_is_named_wherever_it_is_handed_in(scale, tmp_path, capsys):
    model = on_body(
        layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax"), front=[layers.Rescaling(scale)]
    )
    for use in (
        lambda: Classifier(model),
        lambda: save_model(model, tmp_path / "m.keras", CARD),
        lambda: keras_resnet.compile_model(model, "finetune", 10),
        lambda: keras_resnet.export.to_onnx(model, tmp_path / "m.onnx"),
        lambda: ResNet(SPEC, input_tensor=layers.Rescaling(scale)(keras.Input(SHAPE))),
    ):
        use()
        assert ("scales its pictures twice" in capsys.readouterr().err) == (scale != 1)


@pytest.mark.parametrize(
    "make", [lambda: ResizeRule(crop=87.5), lambda: ResizeRule(224), lambda: network(classes=1)]
)
def test_settings_that_can_give_nothing_are_refused(make):
    with pytest.raises(InputError):
        make()


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_model(network(), "~/m.keras", CARD)
    keras_resnet.export.to_onnx("~/m.keras", "~/m.onnx")
    assert Classifier.load("~/m.onnx").labels == CARD.labels
    assert {path.name for path in tmp_path.glob("m.*")} == {"m.keras", "m.onnx"}
