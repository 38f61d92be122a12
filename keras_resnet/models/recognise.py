"""The spec of a network of which only the layers are known."""

import re
from collections import Counter
from collections.abc import Mapping

from keras_resnet.models.spec import EXPANSION, Spec


def spec_of(shapes: Mapping[str, tuple[int, ...]], wiring: str, pooled: bool) -> Spec:
    """`shapes` has that of each layer's first variable, and `pooled` says whether the stem has a pool."""
    counts = Counter(int(m[1]) for name in shapes if (m := re.fullmatch(r"stage(\d+)_block\d+_conv1", name)))
    depth = 3 if "stage1_block1_conv3" in shapes else 2
    widths = [
        [
            [shapes[f"stage{stage}_block{block + 1}_conv{conv + 1}"][3] for conv in range(depth)]
            for block in range(counts[stage])
        ]
        for stage in sorted(counts)
    ]
    variant, shortcut = wiring.split("-")
    return Spec(
        blocks=tuple(map(len, widths)),
        widths=tuple(max(stage[0][-1] // (EXPANSION if depth == 3 else 1), 1) for stage in widths),
        bottleneck=depth == 3,
        variant=variant,
        stem="imagenet" if pooled else "cifar",
        shortcut="B" if shortcut == "plain" else shortcut,
        residual=shortcut != "plain",
        groups=shapes["stage1_block1_conv1"][3] // shapes["stage1_block1_conv2"][2],
        stem_widths=tuple(shapes[name][3] for name in sorted(shapes) if name.startswith("stem_conv")),
        inner_widths=tuple(tuple(tuple(block[:-1]) for block in stage) for stage in widths),
        output_widths=tuple(stage[0][-1] for stage in widths),
    )
