"""The papers' networks, under timm's names."""

from keras_resnet.models.spec import Spec

# Table 1 of "Deep Residual Learning"; 200 is from "Identity Mappings".
_IMAGENET = (
    Spec((2, 2, 2, 2)),
    Spec((3, 4, 6, 3)),
    Spec((3, 4, 6, 3), bottleneck=True),
    Spec((3, 4, 23, 3), bottleneck=True),
    Spec((3, 8, 36, 3), bottleneck=True),
    Spec((3, 24, 36, 3), bottleneck=True),
)
_PATTERNS = {
    "v1b": "resnet{}",
    "v1": "resnetv1_{}",
    "v1c": "resnet{}c",
    "v1d": "resnet{}d",
    "v2": "resnetv2_{}",
}


def _family() -> dict[str, Spec]:
    specs = {
        pattern.format(spec.depth): spec.replace(variant=variant)
        for variant, pattern in _PATTERNS.items()
        for spec in _IMAGENET
        if spec.bottleneck or variant != "v1"
    }
    for depth, groups, width in ((50, 32, 4), (101, 32, 4), (101, 32, 8), (101, 64, 4)):
        specs[f"resnext{depth}_{groups}x{width}d"] = specs[f"resnet{depth}"].replace(
            groups=groups, base_width=width
        )
    for depth in (50, 101):
        specs[f"wide_resnet{depth}_2"] = specs[f"resnet{depth}"].replace(base_width=128)
    # CIFAR: 6n + 2 layers, or 9n + 2 with pre-activation bottlenecks.
    for n in (3, 5, 7, 9, 18, 200):
        specs[f"resnet{6 * n + 2}"] = Spec((n, n, n), (16, 32, 64), variant="v1", stem="cifar", shortcut="A")
    specs["resnetv2_110"] = specs["resnet110"].replace(variant="v2")
    for n in (18, 111):
        specs[f"resnet{9 * n + 2}"] = Spec(
            (n, n, n), (16, 32, 64), bottleneck=True, variant="v2", stem="cifar"
        )
    return specs


FAMILY = _family()
_NAMES = {spec.architecture: name for name, spec in FAMILY.items()}


def name_of(spec: Spec) -> str | None:
    """The family's name for this architecture, if it has one."""
    return _NAMES.get(spec.architecture)
