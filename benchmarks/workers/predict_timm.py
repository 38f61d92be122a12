"""Label a folder with timm: MODEL FOLDER default|tuned."""

import sys

import timm
import torch
from torch_networks import autocast
from torchvision.datasets import ImageFolder

name, folder, settings = sys.argv[1:]
tuned = settings == "tuned"
layout = torch.channels_last if tuned else torch.contiguous_format
model = timm.create_model(name, pretrained=True).eval().to(memory_format=layout)
pictures = ImageFolder(folder, timm.data.create_transform(**timm.data.resolve_model_data_config(model)))
with torch.inference_mode(), autocast(tuned):
    for images, _ in torch.utils.data.DataLoader(pictures, 8 if tuned else 32, num_workers=int(tuned)):
        print(model(images.contiguous(memory_format=layout)).softmax(1).topk(5).indices.tolist())
