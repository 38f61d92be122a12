"""Label a folder with timm, in bfloat16 and with JPEGs decoded at a reduced scale: MODEL FOLDER."""

import sys

import timm
import torch
from PIL import Image
from torch_networks import autocast
from torchvision.datasets import ImageFolder


def decode(file):
    with Image.open(file) as picture:
        picture.draft("RGB", (256, 256))
        return picture.convert("RGB")


name, folder = sys.argv[1:]
model = timm.create_model(name, pretrained=True).eval().to(memory_format=torch.channels_last)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
loader = torch.utils.data.DataLoader(ImageFolder(folder, transform, loader=decode), 8, num_workers=1)
with torch.inference_mode(), autocast():
    for images, _ in loader:
        print(model(images.contiguous(memory_format=torch.channels_last)).softmax(1).topk(5).indices.tolist())
