import keras
import numpy as np
import pytest

import keras_resnet
from keras_resnet import RECIPES, InputError, compile_model
from keras_resnet.callbacks import StepDecay
from keras_resnet.data.preparation import prepare_data
from keras_resnet.training import budget
from keras_resnet.training.checkpointer import Checkpointer
from keras_resnet.training.optimizers.muon import inverse_root
from keras_resnet.training.plan import make_plan
from keras_resnet.training.request import read_request

X = np.random.default_rng(0).normal(size=(8, 5)).astype("float32")
Y = np.eye(3, dtype="float32")[[0, 1, 2, 0, 1, 2, 0, 1]]


def linear():
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, bias_initializer="ones")])


def rates(model, callbacks, steps, epochs=1, y=Y):
    """The rate that each step ran at."""
    seen = []
    watch = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: seen.append(float(model.optimizer.learning_rate))
    )
    data = np.tile(X, (steps, 1)), np.tile(y, (steps, 1))
    model.fit(
        *data, batch_size=len(X), epochs=epochs, callbacks=[*callbacks, watch], shuffle=False, verbose=0
    )
    return seen


def plan(side=32, pictures=300, devices=1, model=None, weights="default", recipe=None, **changes):
    pixels = np.random.default_rng(0).integers(0, 256, (pictures + 2, side, side), np.uint8)
    labels = np.arange(len(pixels)) % 2
    data = keras_resnet.open_dataset({"train": (pixels[2:], labels[2:]), "val": (pixels[:2], labels[:2])})
    return make_plan(read_request(model, weights, recipe, changes), prepare_data(data, 0, 0), 0, devices)


@pytest.mark.parametrize(
    ("start", "expected"), [(31_997, [0.1] * 3 + [0.01] * 3), (47_997, [0.01] * 3 + [0.001] * 3)]
)
def test_cifar_steps_equal_the_papers_update_in_numpy(start, expected):
    model = linear()
    weights = [w.astype("float64") for w in model.get_weights()]
    callbacks = compile_model(model, "cifar", 390)
    model.optimizer.iterations.assign(start)
    assert rates(model, callbacks, 6) == pytest.approx(expected)

    velocities = [0 * w for w in weights]
    for rate in expected:
        powers = np.exp(X @ weights[0] + weights[1])
        error = (powers / powers.sum(1, keepdims=True) - Y) / len(X)
        for weight, velocity, gradient in zip(weights, velocities, [X.T @ error, error.sum(0)], strict=True):
            velocity[:] = 0.9 * velocity - rate * (gradient + 1e-4 * weight)
            weight += velocity
    for ours, worked in zip(model.get_weights(), weights, strict=True):
        np.testing.assert_allclose(ours, worked, atol=5e-7)  # the decay alone moves them by 2e-5 or more


def test_muon_steps_along_the_gradients_singular_vectors_at_one_size():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((2, 2, 5)), keras.layers.Conv2D(3, 2), keras.layers.Flatten()])
    compile_model(model, RECIPES["cifar"].override(optimizer="muon", weight_decay=0.0), 1)
    kernel = model.layers[0].kernel
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=(20, 3)), full_matrices=False)
    before = kernel.numpy()
    model.optimizer.apply([((left * [9, 3, 1]) @ right).reshape(kernel.shape).astype("float32")], [kernel])
    step = left.T @ (before - kernel.numpy()).reshape(20, 3) @ right.T / (0.1 * 0.2 * np.sqrt(20))
    np.testing.assert_allclose(step, np.diag(step.diagonal()), atol=1e-4)
    assert step.diagonal() == pytest.approx(1, abs=0.33)  # five rounds of Newton-Schulz come this close


@pytest.mark.parametrize("rank", [0, 1, 2, 16])
@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_muons_steps_on_the_gram_matrix_are_the_published_ones(rank, scale):
    random = np.random.default_rng(rank)
    matrix = np.float32(scale * random.normal(size=(72, rank)) @ random.normal(size=(rank, 16)))
    x = matrix / (np.linalg.norm(matrix) + 1e-7)
    for _ in range(5):
        x = 3.4445 * x + (-4.7750 * (gram := x @ x.T) + 2.0315 * gram @ gram) @ x
    ours = matrix @ np.asarray(inverse_root(keras.ops.convert_to_tensor(matrix.T @ matrix)))
    assert np.linalg.norm(ours - x) <= 0.15 * np.linalg.norm(x)  # the ridge shortens the faintest directions


@pytest.mark.parametrize(("recipe", "decayed"), [("cifar", 2), ("imagenet", 2), ("tricks", 1)])
def test_tricks_spares_norms_and_biases(recipe, decayed):
    model = linear()
    compile_model(model, recipe, 10)
    penalties = [1e-4 / 2 * (w**2).sum() for w in model.get_weights()]
    assert float(sum(model.losses)) == pytest.approx(sum(penalties[:decayed]), rel=1e-5)


def test_a_shortened_run_scales_its_schedule():
    model = linear()
    callbacks = compile_model(model, RECIPES["cifar"].override(epochs=2), 4)
    assert rates(model, callbacks, 4, epochs=2) == pytest.approx([0.1] * 4 + [0.01] * 2 + [0.001] * 2)


def test_tricks_warms_up_and_then_follows_a_cosine():
    model = linear()
    seen = rates(model, compile_model(model, RECIPES["tricks"].override(steps=20, warmup=0.2), 20), 20)
    assert (np.diff(seen[:5]) > 0).all() and seen[0] == pytest.approx(0.05 / 4)
    assert seen[4:] == pytest.approx(0.05 * (1 + np.cos(np.pi * np.arange(16) / 16)) / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("depth", "learnable", "expected"),
    [(32, True, [0.1, 0.1]), (44, True, [0.01, 0.1]), (110, True, [0.01, 0.1]), (110, False, [0.01, 0.01])],
)
def test_deep_networks_start_slowly_until_the_error_is_under_80_percent(depth, learnable, expected):
    model = linear()
    model.set_weights([np.zeros((5, 3)), np.array([50.0, 0, 0])])
    targets = np.eye(3, dtype="float32")[[0 if learnable else 1] * 8]
    assert rates(model, compile_model(model, "cifar", 390, depth=depth), 51, y=targets)[49:] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"milestones": [1, 3], "unit": "epoch"}, [8, 8, 4, 4, 4, 4, 2, 2]),
        ({"every": 3}, [8, 8, 8, 4, 4, 4, 2, 2]),
        ({"milestones": [6], "warmup": 4}, [2, 4, 6, 8, 8, 8, 4, 4]),
        ({"patience": 2, "monitor": "accuracy"}, [8, 8, 8, 8, 8, 8, 4, 4]),
    ],
)
def test_step_decay_in_a_users_own_fit(options, expected):
    model = linear()
    model.compile(keras.optimizers.SGD(8e-9), "mse", metrics=["accuracy"])
    assert np.array(rates(model, [StepDecay(factor=0.5, **options)], 2, epochs=4)) * 1e9 == pytest.approx(
        expected
    )


def test_a_new_step_decay_carries_on_with_an_optimizer_that_has_run():
    model = linear()
    model.compile(keras.optimizers.SGD(0.1), "mse")
    seen = [rate for _ in range(3) for rate in rates(model, [StepDecay([1, 4])], 2)]
    assert seen == pytest.approx([0.1, 0.01, 0.01, 0.01, 0.001, 0.001])


def test_the_cifar_plan_stops_at_64000_steps_exactly():
    phases = plan(pictures=128 * 3, recipe="cifar").phases()
    assert sum(len(phase.epochs) * phase.steps_per_epoch for phase in phases) == 64_000


@pytest.mark.parametrize(
    ("asked", "recipe", "weights", "stem"),
    [
        ({}, "finetune", "a1_in1k", "imagenet"),
        ({"model": "resnet50.tv_in1k"}, "finetune", "tv_in1k", "imagenet"),
        ({"model": "resnet56"}, "cifar", None, "cifar"),
        ({"weights": None}, "tricks", None, "cifar"),
        ({"weights": None, "side": 80}, "tricks", None, "imagenet"),
        ({"recipe": "imagenet"}, "imagenet", None, "imagenet"),
    ],
)
def test_defaults_follow_the_model_and_the_pictures(asked, recipe, weights, stem):
    made = plan(**asked)
    assert (made.recipe.name, made.weights, made.spec.stem) == (recipe, weights, stem)


def test_more_devices_scale_the_batch_and_the_rate_unless_the_batch_is_given():
    scaled, given = (
        plan(recipe="tricks", devices=4).recipe,
        plan(recipe="tricks", devices=4, batch_size=128).recipe,
    )
    assert (scaled.batch_size, scaled.learning_rate, given.batch_size, given.learning_rate) == (
        512,
        0.2,
        128,
        0.05,
    )


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"learning_rat": 1}, "did you mean learning_rate"),
        ({"learning_rate": "fast"}, "learning_rate='fast'"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"label_smoothing": 1}, "under 1"),
        ({"momentum": 1}, "under 1"),
        ({"image_size": 1}, "image_size=1"),
        ({"epochs": -1}, "epochs=-1"),
        ({"epochs": 2, "steps": 2}, "one of the two"),
        ({"decay_at": (30, 60)}, "decay_at"),
        ({"schedule": "linear"}, "schedule='linear'"),
        ({"recipe": "best"}, "recipe='best'"),
        ({"recipe": "probe", "weights": None}, "needs pretrained weights"),
        ({"recipe": "finetune", "model": "resnet20"}, "no pretrained checkpoint"),
        ({"recipe": "cifar", "devices": 3}, "shared evenly"),
    ],
)
def test_a_bad_setting_is_named(asked, cause):
    with pytest.raises(InputError, match=cause):
        plan(**asked)


def test_a_few_pictures_still_get_sixteen_steps_an_epoch():
    assert (plan(pictures=20).steps, plan(pictures=20, epochs=4).steps) == (160, 64)


@pytest.mark.parametrize(
    ("shape", "size"), [((300, 400), (224, 224)), ((200, 600), (128, 384)), ((8, 8), (96, 96))]
)
def test_finetuning_sees_the_whole_picture_in_a_shape_like_its_own(shape, size):
    data = keras_resnet.open_dataset(
        (np.random.default_rng(0).integers(0, 256, (4, *shape), np.uint8), [0, 1] * 2)
    )
    rule = make_plan(read_request(None, "default", None, {}), prepare_data(data, 0, 0), 0, 1).rule
    assert (rule.size, rule.stretch, rule.crop) == (size, True, 1)


def test_a_time_budget_is_filled_and_never_overrun():
    usual = plan(side=256, pictures=100)
    for seconds in (60, 600, 6000):
        timed = budget.within(usual, seconds, starting=4, step=0.2, watched=0, scored=0)
        steps = [(one.size[0] / 160) ** 2 * one.steps_per_epoch * len(one.epochs) for one in timed.phases()]
        assert 0.9 * seconds - 20 < 0.2 * sum(steps) + 4 * len(steps) < seconds
    assert budget.within(usual, -5, 4, 0.2, 0, 0).steps == budget.FEWEST_STEPS


def test_a_run_on_a_time_budget_resumes_with_the_steps_that_it_chose(tmp_path, monkeypatch):
    def train():
        pixels = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)
        spec = keras_resnet.Spec((1,), (4,), stem="cifar")
        return keras_resnet.train(
            (pixels, np.arange(40) % 2), spec, tmp_path, minutes=60, batch_size=4, image_size=8
        )

    def stop(checkpointer, epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(budget, "pace", lambda *arguments, real=budget.pace: real(*arguments) and (0, 36))
        patch.setattr(Checkpointer, "on_epoch_begin", stop)
        train()
    assert 70 < train().history[-1]["step"] < 100
