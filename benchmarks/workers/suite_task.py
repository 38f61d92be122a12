"""What the peers of the suite share: DATA TASK RUN SEED SECONDS.

They get our run's split and input shape, and whole pictures that are decoded once. Their clock starts after
the imports, and the final scoring is free.
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from protocol import report
from run_splits import split_as_in

import keras_resnet
from keras_resnet.data.images import load_batches

LOSSES = {
    "single": lambda outputs, targets: torch.nn.functional.cross_entropy(
        outputs, targets, label_smoothing=0.1
    ),
    "multilabel": torch.nn.functional.binary_cross_entropy_with_logits,
    "regression": lambda outputs, targets: torch.nn.functional.smooth_l1_loss(outputs, targets, beta=0.3),
}


class SuiteTask:
    def __init__(self, data, task, run, seed, seconds, side=None):
        self.deadline = time.monotonic() + float(seconds)
        torch.manual_seed(int(seed))
        dataset = keras_resnet.open_dataset(data, task=task)
        splits = split_as_in(run, dataset)
        train, self._test, self.classes = (
            splits["train"],
            splits.get("test") or splits["val"],
            dataset.classes,
        )
        self._task, self.width = dataset.task.fitted_to(train.labels), len(dataset.classes)
        settings = keras_resnet.Run(run).record["settings"]
        self.turns, rule = settings["recipe"]["turns"], keras_resnet.ResizeRule(**settings["resize"])
        self.rule = rule = replace(rule, size=(side, side)) if side else rule
        self.images, self.test_images = (
            torch.from_numpy(np.concatenate(list(load_batches(one.sources, rule)))).permute(0, 3, 1, 2)
            for one in (train, self._test)
        )
        self.targets, self.loss = torch.from_numpy(self._task.targets(train.labels, self.width)), LOSSES[task]
        ends = float(self.targets.min()) - 0.3, float(self.targets.max()) + 0.3
        self.target_range = ends if task == "regression" else None
        self.mirrors = Path(data).name != "digits"  # as anyone who knows these tasks would choose

    @property
    def seconds_left(self):
        return self.deadline - time.monotonic()

    def report(self, predict):
        with torch.no_grad():
            logits = torch.cat([predict(batch).float() for batch in self.test_images.split(32)]).numpy()
        outputs = self._task.activate(logits) if self._task.activation else self._task.labels_of(logits)
        report(score=self._task.score(self._test.labels, outputs))


def normalised(images):
    mean, std = (255 * torch.tensor(x)[:, None, None] for x in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    return ((images - mean) / std).contiguous(memory_format=torch.channels_last)
