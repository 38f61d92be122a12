"""A timm loop on our own checkpoint: AdamW on all layers, on a cosine that ends when the time does."""

import math

import timm
import torch
from suite_task import SuiteTask, normalised
from torch_networks import autocast
from torchvision.transforms import v2

RATE, WARMUP, BATCH = 2e-3, 0.1, 32

task = SuiteTask()
model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=task.width)
model.to(memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0.01, fused=True)
height, width = task.images.shape[2:]
crop = v2.RandomResizedCrop((height, width), (0.7, 1), (0.85 * width / height, width / height / 0.85))
vary = v2.Compose([crop, v2.RandomHorizontalFlip(0.5 * task.mirrors)])


def predict(images):
    with autocast():
        return model(normalised(images)).float()


def batches():
    while True:
        yield from torch.randperm(len(task.images)).split(BATCH)[: len(task.images) // BATCH]


seconds = task.seconds_left
for rows in batches():
    if (done := 1 - task.seconds_left / seconds) >= 1:
        break
    optimizer.param_groups[0]["lr"] = RATE * min(done / WARMUP, 1) * (1 + math.cos(math.pi * done)) / 2
    optimizer.zero_grad()
    task.loss(predict(torch.stack([vary(task.images[row]) for row in rows])), task.targets[rows]).backward()
    optimizer.step()
model.eval()
task.report(predict)
