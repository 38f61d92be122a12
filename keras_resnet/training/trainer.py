"""From a plan to trained weights: the network, its fitted head and its batches."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import keras
import numpy as np

from keras_resnet.builders import ResNet, read_weights
from keras_resnet.card import Card
from keras_resnet.data.batches import PictureCache, TrainingBatches, ValidationBatches, balanced_count
from keras_resnet.data.images import load_batches
from keras_resnet.data.splits import Dataset, Split
from keras_resnet.errors import InputError
from keras_resnet.inference.classifier import Classifier
from keras_resnet.inference.saving import save_model
from keras_resnet.inference.sources import RUN_MODEL, load_keras
from keras_resnet.models.backbone import freeze
from keras_resnet.models.layers import HEAD
from keras_resnet.progress import say
from keras_resnet.resize_rule import ResizeRule
from keras_resnet.training import budget, novelty, teachers
from keras_resnet.training.calibration import calibrate, carried_over
from keras_resnet.training.checkpoint import values_of
from keras_resnet.training.checkpointer import TrainingState, Weights, history_row
from keras_resnet.training.devices import Devices, undistributed
from keras_resnet.training.fitting import fit, prepare
from keras_resnet.training.held_back import HeldBack
from keras_resnet.training.hints import regression, with_hint_loss
from keras_resnet.training.plan import Plan
from keras_resnet.training.probe import BATCH, decoded, features_of, fit_head, pooled_body
from keras_resnet.training.pulling_back import pull_back
from keras_resnet.training.recipes import Recipe
from keras_resnet.training.run import Run
from keras_resnet.training.symmetries import with_augmentation
from keras_resnet.training.trials import Trials
from keras_resnet.weights.checkpoints import DINOV2

SILENCED = -1e4  # the bias, in training, of a label that the data lacks, so that nothing pushes it down
PROBE_PICTURES = 2000  # enough for a head that only has to start fine-tuning off
PROBE_INVERSE_PENALTY = 10
HINT_PICTURES = 320  # and for the head that predicts a teacher's features
HINT_WEIGHT = 0.15  # with one view of each picture, stronger hints are learned by heart and cost accuracy
WATCHED_PICTURES = 128  # for the curves, where they choose nothing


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
        trained_before: np.ndarray,
    ) -> None:
        """`scaling` is the user's mean and std. A model that `continues` keeps its head."""
        self.run, self.plan, self.data, self.card, self.devices = run, plan, data, card, devices
        self._continues = continues
        self._held = HeldBack.of(run, plan, data, trained_before)
        self._cache = PictureCache(plan.recipe.cache_mb)
        self._teacher: teachers.Teacher = teachers.Dinov2(plan.rule)
        self._unlabelled: Split | None = None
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
        weights = devices.agree(self.product.get_weights())
        self._first_body = weights[:-2] if recipe.pull_back else []
        with devices.scope():
            precision = devices.precision if recipe.precision == "auto" else recipe.precision
            self.model = self._build(
                input_shape=plan.input_shape, norm=recipe.norm, classifier_activation=None, dtype=precision
            )
            self.model.set_weights(weights)
        self._is_best = False  # whether `product` holds the weights of the run's model file

    @property
    def recipe(self) -> Recipe:
        return self.plan.recipe

    def _build(self, **options: Any) -> keras.Model:
        classes = len(self.card.labels)
        return ResNet(self.plan.spec, weights=self._weights, classes=classes, **self._scaling, **options)

    def keep(self, weights: Weights) -> None:
        head = [np.where(self._absent, *pair) for pair in zip(self._start, weights[-2:], strict=True)]
        body = weights[: len(self.product.weights) - 2]  # without the head that predicts hints
        self.product.set_weights([*body, *self.card.task.to_model(head)])
        save_model(self.product, self.run.path / RUN_MODEL, self.card)
        self._is_best = True

    def finish(self, base: Card | None) -> tuple[keras.Model, Card]:
        """The run's model, calibrated and saved, and its card. `base` is that of the model it continues."""
        model, card = (self.product, self.card) if self._is_best else load_keras(self.run)
        assert card
        recipe, train = self.recipe, self.data.train
        if card.detector:  # a kill came after this step
            return model, card
        if not recipe.calibrate:
            card = carried_over(model, replace(card, detector=base.detector if base else None), train)
        else:
            on_val = self.plan.calibrates_on_val(self.data)
            answers = None if on_val else self._held.answers(self.plan, len(card.labels))
            smoothing = recipe.label_smoothing if self.plan.steps else 0
            card = calibrate(model, card, self.data, answers, recipe.balance or 0, smoothing)
        save_model(model, self.run.path / RUN_MODEL, card)
        return model, card

    def _ask_about_held(self) -> None:
        """While the network has not trained on them, and at the picture size that it is used to."""
        if not (self._held.rows.size and self.plan.last_pass):
            return
        pictures, size = self._held.pictures, self.plan.phases(self.plan.last_pass - 1)[0].size
        kernel, bias = values_of(self.model.weights[-2:])

        def logits_now() -> np.ndarray:
            return np.asarray(self.devices.agree(self._features(pictures, size) @ kernel + bias))

        if not self.recipe.pull_back:
            return self._store_answers(logits_now())
        share, logits = pull_back(self.model, self._first_body, logits_now, pictures)
        self._store_answers(logits)
        if share < 1 and self.devices.writes:
            say(
                f"Going {1 - share:.0%} of the way back to the first weights (pull_back), "
                f"as judged on {len(pictures)} training pictures that were held back until now."
            )

    def _store_answers(self, logits: np.ndarray) -> None:
        if self.devices.writes:
            self._held.store(logits)

    @contextmanager
    def _answering(self, size: tuple[int, int]) -> Iterator[tuple[keras.Model, ResizeRule]]:
        """The network as it stands, and its rule. A model that spans machines cannot answer one of them."""
        if self.devices.processes == 1:
            with self.devices.scope():
                yield self.model, replace(self.plan.rule, size=size)
        else:
            with undistributed():
                self.product.set_weights(values_of(self.model.weights))
                self._is_best = False
                yield self.product, self.plan.rule

    def _features(self, pictures: Split, size: tuple[int, int]) -> np.ndarray:
        with self._answering(size) as (model, rule):
            return features_of(pooled_body(model), pictures, rule, load=self._load)

    def _load(self, pictures: Split, rule: ResizeRule) -> Iterator[np.ndarray]:
        shared = self.plan.steps and self.recipe.batching["augment"] in ("whole", "zoom")
        return (
            self._cache.whole(pictures, self.plan.rule, rule.size, BATCH)
            if shared
            else decoded(pictures, rule)
        )

    def settle(self, teacher: Classifier | None, unlabelled: Split | None) -> None:
        """Decide what the plan leaves to the pictures themselves. A stored plan leaves nothing."""
        self._teacher = teachers.TrainedModel(teacher) if teacher else self._teacher
        if self.plan.steps and self.recipe.leaves_open:
            with self._answering(self.plan.first_rule.size) as (model, rule):
                trials = Trials(
                    model, self.data.train, len(self.card.labels), rule, self.plan.seed, self._load
                )
                found = with_augmentation(self.recipe, trials, rule, self.plan.seed)
            if found.teacher == "auto":
                helps = teachers.helps(self._teacher, trials)
                found = replace(found, teacher=DINOV2.name if helps else None)
            self.plan = replace(self.plan, recipe=Recipe(**self.devices.agree_on_json(asdict(found))))
        if unlabelled and not self.recipe.teacher:
            say("The unlabelled pictures are left out. To use them, make this run the --teacher of another.")
        self._unlabelled = unlabelled if self.recipe.teacher else None

    def set_length(self, deadline: float | None) -> None:
        """Fit the rate and the epochs to all the pictures, and make a run with a `deadline` end by then."""
        train, recipe = self.data.train, self.recipe
        count = (balanced_count(train.strata) if recipe.balance else len(train)) + len(self._unlabelled or ())
        if count < recipe.full_rate_pictures:  # large steps on a few pictures undo the pretraining
            rate = recipe.learning_rate * (count / recipe.full_rate_pictures) ** (2 / 3)
            self.plan = replace(self.plan, recipe=replace(recipe, learning_rate=float(f"{rate:.3g}")))
            if self.plan.steps and self.devices.writes:
                few = "some classes have" if count < len(train) else "there are"
                say(f"The learning rate is lowered to {rate:.3g}, as {few} few pictures.")
        plan = self.plan
        if plan.steps and self._unlabelled and plan.recipe.epochs:
            self.plan = plan.lasting(plan.epochs, max(self._training.steps_per_epoch, plan.steps_per_epoch))
        if deadline is None:
            return
        with self.devices.scope():
            model = self._student
            weights = model.get_weights()
            prepare(model, self.plan, self.card.task, self.devices)
            timings = budget.pace(model, self._training.stream, self.plan)
            model.set_weights(weights)
        left, starting, step = self.devices.agree_on_json([deadline - time.monotonic(), *timings])
        counts = (
            len(self._watched or ()),
            len(self.data.held_out or self.data.train)
            + min(len(self.data.train), novelty.PICTURES)
            + 2 * len(self._held.rows),
        )
        self.plan = budget.within(self.plan, left, starting, step, *counts)
        say(f"A step takes {step:.2g} s, and {max(left, 0):.0f} s are left.")

    def fit(self) -> TrainingState:
        plan, devices = self.plan, self.devices
        resuming = self.run.checkpoint.exists()
        if devices.agree(resuming) != resuming:
            raise InputError(f"{self.run} is not the same folder on every machine; put it on a shared disk")
        with devices.scope():
            if not plan.steps:
                return self._probe_only()
            model = self._student
            options: dict[str, Any] = {
                "keep": self.keep,
                "before_last_pass": self._ask_about_held,
                "loggers": self.loggers,
                "start_scores": self._probed,
            }
            # Here, as a time budget changes the plan after the batches are made.
            self._training.held_until = plan.last_pass * plan.steps_per_epoch
            options |= {"validation": self._validation(), "choosing": plan.chooses_by(self.data)}
            return fit(model, self._training.stream, plan, self.card.task, self.run, devices, **options)

    @cached_property
    def _student(self) -> keras.Model:
        """The model that `fit` takes: with a fitted head, its stages frozen, and an input for any hints."""
        plan, recipe, model, resuming = self.plan, self.recipe, self.model, self.run.checkpoint.exists()
        self._probed: dict[str, float] | None = {} if self._continues else None
        if recipe.probe_first and not resuming:
            pictures = self.data.train.take(self._held.other_rows).sample(
                PROBE_PICTURES, plan.seed, evenly=True
            )
            # A head that is sure of itself leaves the body nothing to learn, so it is held back.
            self._probed = self._probe(
                self._features(pictures, plan.first_rule.size),
                pictures,
                100 * len(self.card.labels) / len(pictures),
            )
        if recipe.trained_stages is not None and recipe.trained_stages <= len(plan.spec.blocks):
            freeze(model, len(plan.spec.blocks) - recipe.trained_stages)
        if not isinstance(batches := self._training, teachers.TaughtBatches):
            return model
        rows = np.random.default_rng(plan.seed).permutation(len(batches.split))[:HINT_PICTURES]
        hints = batches.answers[rows, batches.classes :]
        if plan.weights:
            start = regression(self._features(batches.split.take(rows), plan.first_rule.size), hints)
        else:  # a fit to random features has huge weights, and so would the gradients
            shape = model.get_layer(HEAD).input.shape[-1], hints.shape[1]
            start = [np.zeros(shape, np.float32), np.zeros(shape[1], np.float32)]
        return with_hint_loss(model, hints[:, None, None], self.devices.agree(start), HINT_WEIGHT)

    def _probe(self, features: np.ndarray, pictures: Split, inverse_penalty: float) -> dict[str, float]:
        task = self.card.task
        kernel, bias = self.devices.agree(
            fit_head(features, pictures, self.recipe.balance or 0, inverse_penalty)
        )
        self.model.get_layer(HEAD).set_weights([kernel, bias])
        _, metrics = task.loss(from_logits=True, smoothing=0)
        targets = task.targets(pictures.labels, len(bias))
        return history_row({metric.name: metric(targets, features @ kernel + bias) for metric in metrics})

    def _probe_only(self) -> TrainingState:
        train, rest = self.data.train, self._held.other_rows
        features = self._features(train, self.plan.rule.size)
        if self._held.rows.size:
            head = fit_head(features[rest], train.take(rest), self.recipe.balance or 0, PROBE_INVERSE_PENALTY)
            self._store_answers(features[self._held.rows] @ head[0] + head[1])
        history = [{"epoch": 0, "step": 0, **self._probe(features, train, PROBE_INVERSE_PENALTY)}]
        if self.devices.writes:
            self.run.write_history(history)
            self.keep(self.model.get_weights())
        return TrainingState(best_epoch=0, history=history)

    @cached_property
    def _common(self) -> dict[str, Any]:
        shares = {"process": self.devices.process, "processes": self.devices.processes}
        return shares | {"classes": len(self.card.labels), "rule": self.plan.rule, "cache": self._cache}

    @cached_property
    def _training(self) -> TrainingBatches:
        train = self.data.train
        options: dict[str, Any] = self.recipe.batching | self._common | {"seed": self.plan.seed}
        if not self.recipe.teacher:
            return TrainingBatches(train, held_back=self._held.rows.tolist(), **options)
        pictures, answers, rows = teachers.taught(
            self._teacher, train, self._unlabelled, self.card, options["balance"]
        )
        options["held_back"] = np.flatnonzero(np.isin(rows, self._held.rows)).tolist()
        return teachers.TaughtBatches(pictures, answers=self.devices.agree(answers), **options)

    @property
    def _watched(self) -> Split | None:
        watched = self.data.splits.get("val") or self.data.splits.get("test")
        only_shown = self.recipe.fewest_to_choose and not self.plan.chooses_by(self.data)
        return watched.sample(WATCHED_PICTURES, self.plan.seed) if watched and only_shown else watched

    def _validation(self) -> ValidationBatches | None:
        if not self._watched:
            return None
        # Scoring keeps no activations, and a GPU is quicker with fewer, larger batches.
        options: dict[str, Any] = self._common | {
            "batch_size": self.recipe.batch_size * (1 if self.devices.kind == "cpu" else 4)
        }
        if isinstance(batches := self._training, teachers.TaughtBatches):
            return teachers.UnhintedBatches(
                self._watched, hints=batches.answers.shape[1] - batches.classes, **options
            )
        return ValidationBatches(self._watched, **options)


def _mean_picture(pictures: Split, card: Card) -> np.ndarray:
    total = sum(batch.sum(0, dtype=np.int64) for batch in load_batches(pictures.sources, card.resize, 256))
    return np.asarray(total) / (255 * len(pictures))


def _tensorboard(run: Run) -> keras.callbacks.Callback:
    if not find_spec("tensorboard"):
        raise InputError(
            "TensorBoard does not come with TensorFlow; install it with `pip install tensorboard`"
        )
    return keras.callbacks.TensorBoard(str(run.path / "tensorboard"), write_graph=False)
