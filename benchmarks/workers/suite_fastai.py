"""fastai's `fine_tune` on torchvision's ResNet-18, for as many epochs as fit."""

import sys
import time

import torch
from fastai.vision.all import DataLoaders, TensorImage, TfmdDL, aug_transforms, vision_learner
from suite_task import SuiteTask, normalised
from torch_networks import autocast

BATCH, WARMING, PACED = 32, 3, 4
RATE = 1e-2  # at the default, 2e-3, so short a run does not beat a constant answer on three of the tasks

task = SuiteTask(*sys.argv[1:])
changes = aug_transforms(do_flip=task.mirrors)


def varied(batch):
    images = TensorImage(batch[0] / 255)
    with torch.autocast("cpu", enabled=False):
        for change in changes:
            images = change(images, split_idx=0)
    return normalised(255 * images.as_subclass(torch.Tensor)), batch[1]


class Loader(TfmdDL):
    def create_batch(self, items):
        return varied(super().create_batch(items))


def learner():
    pairs = list(zip(task.images, task.targets, strict=True))
    loaders = DataLoaders(
        Loader(pairs, bs=BATCH, shuffle=True, drop_last=True, num_workers=0), Loader(pairs[:2], num_workers=0)
    )
    made = vision_learner(
        loaders,
        "resnet18.tv_in1k",
        normalize=False,
        n_out=task.width,
        y_range=task.target_range,
        loss_func=lambda outputs, targets: task.loss(outputs.float(), targets),
    )
    made.model.to(memory_format=torch.channels_last)
    return made


with autocast():
    paced, times = learner(), []
    paced.unfreeze()
    for _, (images, targets) in zip(range(WARMING + PACED), paced.dls.train, strict=False):
        paced.loss_func(paced.model(images), targets).backward()
        paced.opt.step()
        times.append(time.monotonic())
    epoch = (times[-1] - times[WARMING - 1]) / PACED * len(paced.dls.train)
    learn = learner()
    with learn.no_bar():
        learn.fine_tune(max(round(task.seconds_left / epoch - 0.5), 1), RATE)
    learn.model.eval()
    task.report(lambda images: learn.model(normalised(images)))
