"""A tuned timm and PyTorch loop: DATA MODEL SEED.

Six epochs of AdamW on all layers, with the rate that suits the a1 weights, channels_last and bfloat16.
"""

import sys

import timm
import torch
from torch.utils.data import DataLoader
from torch_networks import autocast
from torchvision.datasets import ImageFolder

EPOCHS, RATE = 6, 2e-3


def finetune(folder, name, size=224, rate=RATE):
    model = timm.create_model(name, pretrained=True)
    rule = timm.data.resolve_model_data_config(model) | {"input_size": (3, size, size)}
    vary = timm.data.create_transform(**rule, is_training=True, scale=(0.25, 1), color_jitter=None)
    pictures = (
        ImageFolder(f"{folder}/train", vary),
        ImageFolder(f"{folder}/val", timm.data.create_transform(**rule)),
    )
    # With no core to spare, loading in other processes only takes one from training.
    workers = 0 if torch.get_num_threads() <= 2 else 2
    train = DataLoader(pictures[0], 32, shuffle=True, drop_last=True, num_workers=workers)
    val = DataLoader(pictures[1], 32, num_workers=workers)
    model.reset_classifier(len(pictures[0].classes))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, EPOCHS * len(train), pct_start=0.1)

    def scores(images):
        with autocast():
            return model(images.contiguous(memory_format=torch.channels_last)).float()

    for _ in range(EPOCHS):
        model.train()
        for images, labels in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores(images), labels, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            right = sum((scores(images).argmax(1) == labels).sum() for images, labels in val)
        print(f"val_accuracy {right / len(pictures[1]):.4f}", flush=True)
    return model, rule


if __name__ == "__main__":
    torch.manual_seed(int(sys.argv[3]))
    finetune(*sys.argv[1:3])
