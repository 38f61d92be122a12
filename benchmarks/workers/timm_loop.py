"""Fine-tuning with timm: AdamW, on a cosine that ends when the time does."""

import math

import timm
import torch
from suite_task import normalised
from torch_networks import autocast
from torchvision.transforms import v2

WARMUP = 0.1
EARLY_SCALE, EARLY_SHARE = 0.72, 0.7


def finetune(task, name, rate, thrifty=False):
    """The trained model, and a function from pictures to its logits.

    A `thrifty` run saves time as keras_resnet does, with a frozen stem, batches of 16 and smaller pictures
    early on. It also has the turns that our run found safe.
    """
    model = timm.create_model(name, pretrained=True, num_classes=task.width)
    model.to(memory_format=torch.channels_last)
    if thrifty:
        for layer in list(model.children())[:2]:
            layer.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.01, fused=True)
    height, width = task.images.shape[2:]
    batch, turns = (16, task.turns) if thrifty else (32, 1)

    def varying(scale):
        size, shapes = (
            (round(height * scale), round(width * scale)),
            (0.85 * width / height, width / height / 0.85),
        )
        vary = v2.Compose(
            [v2.RandomResizedCrop(size, (0.7, 1), shapes), v2.RandomHorizontalFlip(0.5 * task.mirrors)]
        )
        if turns == 1:
            return vary
        return lambda image: vary(image).rot90(int(torch.randint(turns, ())) * 4 // turns, (1, 2))

    def predict(images):
        with autocast():
            return model(normalised(images)).float()

    def batches():
        while True:
            yield from torch.randperm(len(task.images)).split(batch)[: len(task.images) // batch]

    early, late, seconds = varying(EARLY_SCALE if thrifty else 1), varying(1), task.seconds_left
    for rows in batches():
        if (done := 1 - task.seconds_left / seconds) >= 1:
            break
        vary = early if done < EARLY_SHARE else late
        optimizer.param_groups[0]["lr"] = rate * min(done / WARMUP, 1) * (1 + math.cos(math.pi * done)) / 2
        optimizer.zero_grad()
        images = torch.stack([vary(task.images[row]) for row in rows])
        task.loss(predict(images), task.targets[rows]).backward()
        optimizer.step()
    return model.eval(), predict
