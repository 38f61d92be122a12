"""Carry out a plan through `model.fit`, from the start or from the run's checkpoint."""

from importlib.util import find_spec
from typing import Any

import keras
import numpy as np

from keras_resnet.builders import ResNet
from keras_resnet.card import Card, save_model
from keras_resnet.data.batches import PictureCache, TrainingBatches, ValidationBatches
from keras_resnet.data.images import load_batches
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError
from keras_resnet.inference.sources import RUN_MODEL
from keras_resnet.models.backbone import freeze
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import say
from keras_resnet.training.devices import Devices
from keras_resnet.training.keeper import Keeper, Standing
from keras_resnet.training.kernels import use_fast_kernels
from keras_resnet.training.optimizers import compile_model
from keras_resnet.training.plan import Plan
from keras_resnet.training.probe import evenly, fit_head, head_scores, pooled_features
from keras_resnet.training.run import Run

PROBE_PICTURES = 2000  # enough for a classifier that only has to start fine-tuning off


class Fitting:
    """Two models of one network: `product` is the float32 one that is saved, and a twin of it is trained."""

    def __init__(
        self, run: Run, plan: Plan, data: Dataset, card: Card, devices: Devices, tensorboard: bool
    ) -> None:
        self.run, self.plan, self.data, self.card, self.devices = run, plan, data, card, devices
        self.recipe = plan.recipe
        self.watched = data.splits.get("val") or data.splits.get("test")
        self.loggers = [_tensorboard(run)] if tensorboard and devices.writes else []
        keras.utils.set_random_seed(plan.seed)
        self._precision = devices.precision if self.recipe.precision == "auto" else self.recipe.precision
        self._mean = _mean_picture(data.train, card) if self.recipe.pixel_mean else None
        self._stock: dict[str, Any] = {
            "input_shape": (*plan.rule.size, 3),
            "norm": "group" if self.recipe.norm == "group" else "batch",
        }
        self.product = self._build(**self._stock)
        self.is_best = False  # whether `product` holds the weights of the run's model file

    def _build(self, **options: Any) -> keras.Model:
        classes = len(self.card.labels)
        return ResNet(self.plan.spec, weights=self.plan.weights, classes=classes, mean=self._mean, **options)

    def keep(self, weights: list[np.ndarray]) -> None:
        self.product.set_weights(weights)
        save_model(self.product, self.run.path / RUN_MODEL, self.card)
        self.is_best = True

    def probe(self, pictures: Split, inverse_penalty: float) -> dict[str, float]:
        features = pooled_features(
            self._build(**self._stock, dtype=self._precision), pictures, self.plan.rule
        )
        head = fit_head(features, pictures.labels, self.recipe.balance, inverse_penalty)
        self.product.get_layer(HEAD).set_weights(head)
        return scores_of(head_scores(head, features), pictures.labels)

    def fit(self) -> Standing:
        if not self.plan.steps:
            return self._probe_only()
        resuming = self.run.checkpoint.exists()
        if self.devices.agree(resuming) != resuming:
            raise InputError(f"{self.run} is not the same folder on every machine; put it on a shared disk")
        probed = None
        if self.recipe.probe_first and not resuming:
            pictures = evenly(self.data.train, PROBE_PICTURES, self.plan.seed)
            # A classifier that is sure of itself leaves the body nothing to learn, so it is held back.
            probed = self.probe(pictures, inverse_penalty=200 * len(self.card.labels) / len(pictures))
        weights = self.devices.agree(self.product.get_weights())
        training, validation = self._batches()
        with self.devices.scope():
            model, keeper = self._trainee(weights)
            if resuming:
                keeper.resume()
                say(f"Resuming after epoch {keeper.standing.epoch} of {self.plan.epochs}.")
            if probed and validation:
                scores = model.evaluate(
                    validation.stream(), steps=validation.steps, verbose=0, return_dict=True
                )
                keeper.record(
                    0, probed | {"val_loss": scores["cross_entropy"], "val_accuracy": scores["accuracy"]}
                )
            keeper.fit(
                lambda steps, size: training.stream(steps.start, steps.stop, size),
                self.loggers,
                validation_data=validation and validation.stream(),
                validation_steps=validation and validation.steps,
            )
        return keeper.standing

    def _probe_only(self) -> Standing:
        standing = Standing(best_epoch=0)
        if self.devices.writes:
            standing.history.append(
                {"epoch": 0, "step": 0, **self.probe(self.data.train, inverse_penalty=10)}
            )
            self.run.write_history(standing.history)
            self.keep(self.product.get_weights())
        return standing

    def _trainee(self, weights: list[np.ndarray]) -> tuple[keras.Model, Keeper]:
        plan, recipe, devices = self.plan, self.recipe, self.devices
        model = self._build(
            input_shape=plan.input_shape,
            norm=recipe.norm,
            classifier_activation=None,
            dtype=self._precision,
        )
        model.set_weights(weights)
        if recipe.trained_stages is not None and recipe.trained_stages <= len(plan.spec.blocks):
            freeze(model, len(plan.spec.blocks) - recipe.trained_stages)
        schedules = compile_model(
            model,
            recipe,
            plan.steps_per_epoch,
            steps=plan.steps,
            depth=plan.spec.depth,
            jit_compile=devices.jit_compile,
        )
        use_fast_kernels(model)
        model.optimizer.build(model.trainable_variables)
        keeper = Keeper(self.run, plan, schedules, self.keep, "val" in self.data.splits, devices.writes)
        keeper.set_model(model)
        return model, keeper

    def _batches(self) -> tuple[TrainingBatches, ValidationBatches | None]:
        recipe, devices = self.recipe, self.devices
        common: dict[str, Any] = {"classes": len(self.card.labels), "rule": self.plan.rule}
        common |= {
            "cache": PictureCache(recipe.cache_mb),
            "process": devices.process,
            "processes": devices.processes,
        }
        training = TrainingBatches(self.data.train, seed=self.plan.seed, **recipe.batching, **common)
        if not self.watched:
            return training, None
        # Scoring keeps no activations, and a GPU is quicker with fewer, larger batches.
        scored = recipe.batch_size * (1 if devices.kind == "cpu" else 4)
        return training, ValidationBatches(self.watched, batch_size=scored, **common)


def scores_of(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    of_truth = probabilities[np.arange(len(labels)), labels]
    return {
        "loss": float(-np.log(np.maximum(of_truth, 1e-30)).mean()),
        "accuracy": float((probabilities.argmax(1) == labels).mean()),
    }


def _mean_picture(pictures: Split, card: Card) -> np.ndarray:
    total = sum(batch.sum(0, dtype=np.int64) for batch in load_batches(pictures.sources, card.resize, 256))
    return np.asarray(total) / (255 * len(pictures))


def _tensorboard(run: Run) -> keras.callbacks.Callback:
    if not find_spec("tensorboard"):
        raise InputError(
            "TensorBoard does not come with TensorFlow; install it with `pip install tensorboard`"
        )
    return keras.callbacks.TensorBoard(str(run.path / "tensorboard"), write_graph=False)
