"""Fine-tune MobileNetV3-Large with timm, then export and quantise it: DATA TASK RUN SEED SECONDS SIDE OUT."""

import sys
from pathlib import Path

import onnx
import torch
from quantisers import calibration_pictures, with_nncf
from suite_task import SuiteTask, normalised
from timm_loop import finetune

from keras_resnet import Card
from keras_resnet.inference.runtimes import ONNX_CARD_KEY

*asked, side, out = sys.argv[1:]
task, out = SuiteTask(*asked, int(side)), Path(out)
network, _ = finetune(task, "mobilenetv3_large_100.ra_in1k", 1e-3, thrifty=True)


class TakingPixels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network

    def forward(self, image):
        return self.network(normalised(image.permute(0, 3, 1, 2)))


out.mkdir(parents=True, exist_ok=True)
file, example = out / "model.onnx", torch.zeros(1, *task.rule.size, 3)
torch.onnx.export(
    TakingPixels().eval(), (example,), file, input_names=["image"], opset_version=17, dynamo=False
)
model, card = onnx.load(file), Card(tuple(task.classes), task.rule)
onnx.helper.set_model_props(model, {ONNX_CARD_KEY: card.to_json()})
onnx.save(model, file)

with_nncf(file, out / "nncf.xml", calibration_pictures(file, asked[0]))
