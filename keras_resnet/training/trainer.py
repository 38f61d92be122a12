"""From a plan to trained weights: the network, its fitted head and its batches."""

from importlib.util import find_spec
from typing import Any

import keras
import numpy as np

from keras_resnet.builders import ResNet, read_weights
from keras_resnet.card import Card
from keras_resnet.data.batches import PictureCache, TrainingBatches, ValidationBatches
from keras_resnet.data.images import load_batches
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError
from keras_resnet.inference.saving import save_model
from keras_resnet.inference.sources import RUN_MODEL
from keras_resnet.models.backbone import freeze
from keras_resnet.models.layers import HEAD
from keras_resnet.training.checkpointer import TrainingState, Weights, history_row
from keras_resnet.training.devices import Devices
from keras_resnet.training.fitting import fit
from keras_resnet.training.plan import Plan
from keras_resnet.training.probe import fit_head, pooled_features
from keras_resnet.training.run import Run

SILENCED = -1e4  # the bias, in training, of a label that the data lacks, so that nothing pushes it down
PROBE_PICTURES = 2000  # enough for a head that only has to start fine-tuning off


class Trainer:
    """Two models of one network: `product` is the float32 one that is saved, and a twin of it is trained."""

    def __init__(
        self,
        run: Run,
        plan: Plan,
        data: Dataset,
        card: Card,
        devices: Devices,
        tensorboard: bool,
        scaling: dict[str, Any],
        continues: bool,
    ) -> None:
        """`scaling` is the user's mean and std. A model that `continues` keeps its head."""
        self.run, self.plan, self.data, self.card, self.devices = run, plan, data, card, devices
        self.recipe, self._continues = plan.recipe, continues
        recipe = plan.recipe
        self.loggers = [_tensorboard(run)] if tensorboard and devices.writes else []
        keras.utils.set_random_seed(plan.seed)
        self._scaling: dict[str, Any] = scaling | (
            {"mean": _mean_picture(data.train, card)} if recipe.pixel_mean else {}
        )
        bundle = read_weights(plan.weights, plan.spec, recipe.norm, **self._scaling)
        self._weights = bundle and bundle.without_head()
        self.product = self._build(
            input_shape=(*plan.rule.size, 3),
            norm="group" if recipe.norm == "group" else "batch",
            classifier_activation=card.task.activation,
        )
        head, self._absent = self.product.get_layer(HEAD), np.zeros(len(card.labels), bool)
        if continues and bundle and HEAD in bundle.layers:
            # A new label starts as the mean of the others, which favours none.
            kept = [stored.value for stored in bundle.layers[HEAD]]
            added = len(card.labels) - len(kept[1])
            self._start = card.task.to_training(
                [np.concatenate([x, x.mean(-1, keepdims=True).repeat(added, -1)], -1) for x in kept]
            )
            self._absent = card.task.examples(data.train.labels, len(card.labels)) == 0
        else:
            self._start = head.get_weights()
        head.set_weights([self._start[0], np.where(self._absent, SILENCED, self._start[1])])
        self.is_best = False  # whether `product` holds the weights of the run's model file

    def _build(self, **options: Any) -> keras.Model:
        classes = len(self.card.labels)
        return ResNet(self.plan.spec, weights=self._weights, classes=classes, **self._scaling, **options)

    def keep(self, weights: Weights) -> None:
        head = [np.where(self._absent, *pair) for pair in zip(self._start, weights[-2:], strict=True)]
        self.product.set_weights([*weights[:-2], *self.card.task.to_model(head)])
        save_model(self.product, self.run.path / RUN_MODEL, self.card)
        self.is_best = True

    def fit(self) -> TrainingState:
        plan, recipe, devices = self.plan, self.recipe, self.devices
        resuming = self.run.checkpoint.exists()
        if devices.agree(resuming) != resuming:
            raise InputError(f"{self.run} is not the same folder on every machine; put it on a shared disk")
        weights = devices.agree(self.product.get_weights())
        with devices.scope():
            precision = devices.precision if recipe.precision == "auto" else recipe.precision
            model = self._build(
                input_shape=plan.input_shape, norm=recipe.norm, classifier_activation=None, dtype=precision
            )
            model.set_weights(weights)
            if not plan.steps:
                return self._probe_only(model)
            probed: dict[str, float] | None = {} if self._continues else None
            if recipe.probe_first and not resuming:
                pictures = self.data.train.sample(PROBE_PICTURES, plan.seed, evenly=True)
                # A head that is sure of itself leaves the body nothing to learn, so it is held back.
                probed = self._probe(model, pictures, 200 * len(self.card.labels) / len(pictures))
            if recipe.trained_stages is not None and recipe.trained_stages <= len(plan.spec.blocks):
                freeze(model, len(plan.spec.blocks) - recipe.trained_stages)
            training, validation = self._batches()
            options: dict[str, Any] = {"keep": self.keep, "loggers": self.loggers, "start_scores": probed}
            options |= {"validation": validation, "choosing": "val" in self.data.splits}
            return fit(model, training.stream, plan, self.card.task, self.run, devices, **options)

    def _probe(self, model: keras.Model, pictures: Split, inverse_penalty: float) -> dict[str, float]:
        features, task = pooled_features(model, pictures, self.plan.rule), self.card.task
        kernel, bias = self.devices.agree(fit_head(features, pictures, self.recipe.balance, inverse_penalty))
        model.get_layer(HEAD).set_weights([kernel, bias])
        _, metrics = task.loss(from_logits=True, smoothing=0)
        targets = task.targets(pictures.labels, len(bias))
        return history_row({metric.name: metric(targets, features @ kernel + bias) for metric in metrics})

    def _probe_only(self, model: keras.Model) -> TrainingState:
        history = [{"epoch": 0, "step": 0, **self._probe(model, self.data.train, inverse_penalty=10)}]
        if self.devices.writes:
            self.run.write_history(history)
            self.keep(model.get_weights())
        return TrainingState(best_epoch=0, history=history)

    def _batches(self) -> tuple[TrainingBatches, ValidationBatches | None]:
        recipe, devices, splits = self.recipe, self.devices, self.data.splits
        common: dict[str, Any] = {"classes": len(self.card.labels), "rule": self.plan.rule}
        common |= {
            "cache": PictureCache(recipe.cache_mb),
            "process": devices.process,
            "processes": devices.processes,
        }
        training = TrainingBatches(self.data.train, seed=self.plan.seed, **recipe.batching, **common)
        if not (watched := splits.get("val") or splits.get("test")):
            return training, None
        # Scoring keeps no activations, and a GPU is quicker with fewer, larger batches.
        scored = recipe.batch_size * (1 if devices.kind == "cpu" else 4)
        return training, ValidationBatches(watched, batch_size=scored, **common)


def _mean_picture(pictures: Split, card: Card) -> np.ndarray:
    total = sum(batch.sum(0, dtype=np.int64) for batch in load_batches(pictures.sources, card.resize, 256))
    return np.asarray(total) / (255 * len(pictures))


def _tensorboard(run: Run) -> keras.callbacks.Callback:
    if not find_spec("tensorboard"):
        raise InputError(
            "TensorBoard does not come with TensorFlow; install it with `pip install tensorboard`"
        )
    return keras.callbacks.TensorBoard(str(run.path / "tensorboard"), write_graph=False)
