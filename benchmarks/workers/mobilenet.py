"""Fine-tune MobileNetV3-Large with timm, then export and quantise it: PHOTOS SIZE OUT."""

import sys
from pathlib import Path

import onnx
import torch
from finetune_timm import finetune
from quantisers import calibration_pictures, with_nncf, with_onnxruntime
from torchvision.datasets import ImageFolder

from keras_resnet import Card, ResizeRule
from keras_resnet.inference.runtimes import ONNX_CARD_KEY

photos, size, out = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
torch.manual_seed(0)
network, rule = finetune(photos, "mobilenetv3_large_100.ra_in1k", size, rate=1e-3)
mean, std = (255 * torch.tensor(rule[name])[:, None, None] for name in ("mean", "std"))


class TakingPixels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network

    def forward(self, image):
        return self.network((image.permute(0, 3, 1, 2) - mean) / std)


out.mkdir(parents=True, exist_ok=True)
file, example = out / "model.onnx", torch.zeros(1, size, size, 3)
torch.onnx.export(
    TakingPixels().eval(), (example,), file, input_names=["image"], opset_version=17, dynamo=False
)
resize = ResizeRule((size, size), rule["crop_pct"], rule["interpolation"])
model, card = onnx.load(file), Card(tuple(ImageFolder(f"{photos}/train").classes), resize)
onnx.helper.set_model_props(model, {ONNX_CARD_KEY: card.to_json()})
onnx.save(model, file)

images = calibration_pictures(file, photos)
with_nncf(file, out / "nncf.xml", images)
with_onnxruntime(file, out / "tuned.int8.onnx", images, tuned=True)
