"""One record per checkpoint. An architecture's first record is its default."""

from dataclasses import dataclass

from keras_resnet.card import ResizeRule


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
    def repository(self) -> str:
        return f"timm/{self.name}"

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision or 'main'}/{FILE}"


FILE = "model.safetensors"
_BSD = "BSD-3-Clause"
_TORCHVISION = ResizeRule((224, 224), 0.875, "bilinear")


def _bicubic(crop: float, size: int = 224) -> ResizeRule:
    return ResizeRule((size, size), crop, "bicubic")


CHECKPOINTS = (
    Checkpoint(
        "resnet18.a1_in1k",
        71.5,
        _bicubic(0.95),
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    Checkpoint(
        "resnet34.a1_in1k",
        76.4,
        _bicubic(0.95),
        revision="0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        sha256="829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    ),
    Checkpoint(
        "resnet50.a1_in1k",
        80.4,
        _bicubic(0.95),
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    Checkpoint(
        "resnet50.tv_in1k",
        76.2,
        _TORCHVISION,
        _BSD,
        revision="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        sha256="5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
    Checkpoint(
        "resnet50d.ra2_in1k",
        80.6,
        _bicubic(0.875),
        revision="ea1a9b5ed97c7ca1b1401a81bbf9a19c9044797b",
        sha256="9c170e1af55e7ca051be5f147e86b7ddcf2e9ec2b4836ffe85e0bb940ec62827",
    ),
    Checkpoint("resnet101.a1h_in1k", 82.0, _bicubic(0.95)),
    Checkpoint("resnet152.a1h_in1k", 82.8, _bicubic(0.95)),
    Checkpoint("resnetv2_50.a1h_in1k", 80.4, _bicubic(0.95), centred=True),
)
