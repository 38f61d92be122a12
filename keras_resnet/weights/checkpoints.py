"""One record per checkpoint. An architecture's first record is its default."""

from dataclasses import dataclass
from typing import NamedTuple

from keras_resnet.resize_rule import ResizeRule


class Download(NamedTuple):
    """A safetensors file on Hugging Face."""

    name: str
    repository: str
    revision: str | None
    sha256: str | None

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision or 'main'}/{FILE}"


@dataclass(frozen=True)
class Checkpoint:
    name: str  # timm's: architecture, a dot, and a tag
    score: float  # published ImageNet top-1 in percent, under `resize`
    resize: ResizeRule
    licence: str = "Apache-2.0"
    centred: bool = False  # trained with mean and std 0.5 rather than ImageNet's
    revision: str | None = None
    sha256: str | None = None

    @property
    def architecture(self) -> str:
        return self.name.partition(".")[0]

    @property
    def tag(self) -> str:
        return self.name.partition(".")[2]

    @property
    def download(self) -> Download:
        return Download(self.name, f"timm/{self.name}", self.revision, self.sha256)


FILE = "model.safetensors"
DINOV2 = Download(
    "dinov2-small",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
_BSD = "BSD-3-Clause"


def _bilinear(crop: float) -> ResizeRule:
    return ResizeRule((224, 224), crop, "bilinear")


def _bicubic(crop: float, size: int = 224) -> ResizeRule:
    return ResizeRule((size, size), crop, "bicubic")


# Scores and rules are those of timm's results/results-imagenet.csv; licences are from its model configs.
CHECKPOINTS = (
    Checkpoint(
        "resnet18.a1_in1k",
        71.50,
        _bicubic(0.95),
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    Checkpoint(
        "resnet18.tv_in1k",
        69.75,
        _bilinear(0.875),
        _BSD,
        revision="bbd144b3e5565108aad885f145491d11bc6ce807",
        sha256="694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
    Checkpoint(
        "resnet34.a1_in1k",
        76.42,
        _bicubic(0.95),
        revision="0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        sha256="829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    ),
    Checkpoint("resnet34.ra4_e3600_r224_in1k", 77.49, _bicubic(0.9), centred=True),
    Checkpoint("resnet34.tv_in1k", 73.30, _bilinear(0.875), _BSD),
    Checkpoint(
        "resnet50.a1_in1k",
        80.38,
        _bicubic(0.95),
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    Checkpoint("resnet50.tv2_in1k", 80.85, _bilinear(0.965), _BSD),
    Checkpoint(
        "resnet50.tv_in1k",
        76.16,
        _bilinear(0.875),
        _BSD,
        revision="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        sha256="5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
    Checkpoint("resnet101.a1h_in1k", 81.95, _bicubic(0.95)),
    Checkpoint("resnet101.tv_in1k", 77.40, _bilinear(0.875), _BSD),
    Checkpoint("resnet152.a1h_in1k", 82.82, _bicubic(0.95)),
    Checkpoint("resnet152.tv_in1k", 78.33, _bilinear(0.875), _BSD),
    Checkpoint("resnet50c.gluon_in1k", 78.02, _bicubic(0.875)),
    Checkpoint("resnet101c.gluon_in1k", 79.54, _bicubic(0.875)),
    Checkpoint("resnet152c.gluon_in1k", 79.90, _bicubic(0.875)),
    Checkpoint("resnet18d.ra4_e3600_r224_in1k", 74.36, _bicubic(0.9), centred=True),
    Checkpoint("resnet34d.ra2_in1k", 77.11, _bicubic(0.875)),
    Checkpoint(
        "resnet50d.ra2_in1k",
        80.55,
        _bicubic(0.875),
        revision="ea1a9b5ed97c7ca1b1401a81bbf9a19c9044797b",
        sha256="9c170e1af55e7ca051be5f147e86b7ddcf2e9ec2b4836ffe85e0bb940ec62827",
    ),
    Checkpoint("resnet50d.ra4_e3600_r224_in1k", 80.96, _bicubic(0.95), centred=True),
    Checkpoint("resnet101d.ra2_in1k", 82.25, _bicubic(0.95, 256)),
    Checkpoint("resnet152d.ra2_in1k", 83.16, _bicubic(0.95, 256)),
    Checkpoint("resnet200d.ra2_in1k", 83.25, _bicubic(0.95, 256)),
    Checkpoint("resnetv2_18.ra4_e3600_r224_in1k", 73.57, _bicubic(0.9), centred=True),
    Checkpoint("resnetv2_34.ra4_e3600_r224_in1k", 77.63, _bicubic(0.9), centred=True),
    Checkpoint("resnetv2_50.a1h_in1k", 80.41, _bicubic(0.95), centred=True),
    Checkpoint("resnetv2_101.a1h_in1k", 82.04, _bicubic(0.95), centred=True),
    Checkpoint("resnext50_32x4d.tv2_in1k", 81.19, _bilinear(0.965), _BSD),
    Checkpoint("resnext101_32x4d.gluon_in1k", 80.34, _bicubic(0.875)),
    Checkpoint("resnext101_32x8d.tv2_in1k", 82.83, _bilinear(0.965), _BSD),
    Checkpoint("resnext101_64x4d.tv_in1k", 82.98, _bilinear(0.875), _BSD),
    Checkpoint("wide_resnet50_2.tv2_in1k", 81.61, _bilinear(0.965), _BSD),
    Checkpoint("wide_resnet101_2.tv2_in1k", 82.51, _bilinear(0.965), _BSD),
)
