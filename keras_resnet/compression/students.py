"""A candidate, and how its first weights are cut from its parent's."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from keras_resnet.builders import ResNet, build
from keras_resnet.compression.importance import best_channels, importance
from keras_resnet.compression.lessons import FITTED_STEPS
from keras_resnet.compression.network import Network, read_network
from keras_resnet.compression.prune import keep_blocks, keep_channels
from keras_resnet.compression.repair import lean_on_kept
from keras_resnet.compression.shapes import CUTS, Cut, Size, cut_spec, cut_widths
from keras_resnet.compression.teaching import Distiller
from keras_resnet.errors import KerasResNetError
from keras_resnet.models.cost import cost
from keras_resnet.models.family import FAMILY
from keras_resnet.models.layers import HEAD
from keras_resnet.models.spec import Spec
from keras_resnet.progress import say
from keras_resnet.weights.cards import resize_rule_of

SMALLEST_PRETRAINED = "resnet18"
WEIGHED_STEPS = 12


@dataclass(frozen=True, eq=False)
class Parent:
    name: str
    network: Network


def parents_for(teacher: Network) -> list[Parent]:
    """The likeliest first. A small network that was pretrained whole beats a large one cut to its size."""
    parents = [Parent("original", teacher)]
    if teacher.spec.stem == "imagenet" and cost(teacher.spec)[1] > 1.5 * cost(FAMILY[SMALLEST_PRETRAINED])[1]:
        try:
            model = build(SMALLEST_PRETRAINED)
        except KerasResNetError as error:
            say(f"Going on without {SMALLEST_PRETRAINED} to start from: {error}")
            return parents
        small = read_network(model, resize_rule_of(model))
        body = {name: values for name, values in small.arrays.items() if name != HEAD}
        parents.insert(
            0,
            Parent(
                SMALLEST_PRETRAINED,
                replace(small, arrays=body, rule=teacher.rule, classes=teacher.classes, task=teacher.task),
            ),
        )
    return parents


@dataclass(frozen=True, eq=False)
class Student:
    parent: Parent
    cut: Cut
    size: Size = (224, 224)

    @classmethod
    def whole(cls, network: Network) -> "Student":
        return cls(Parent("original", network), CUTS[0], network.rule.size)

    @cached_property
    def spec(self) -> Spec:
        return cut_spec(self.parent.network.spec, self.cut)

    @property
    def name(self) -> str:
        return f"{self.parent.name}-{self.cut.name}-{min(self.size)}px"

    @property
    def description(self) -> str:
        blocks = "-".join(map(str, self.spec.blocks))
        return f"{self.parent.name}, {self.cut.name} ({blocks} blocks), {min(self.size)} px"

    @property
    def parameters(self) -> int:
        return cost(self.spec, classes=self.parent.network.classes).parameters

    @property
    def multiply_adds(self) -> int:
        return cost(self.spec, min(self.size), self.parent.network.classes).multiply_adds

    @property
    def frozen_stages(self) -> int:
        """The stages before the last two find edges and textures, and need no training if they are uncut."""
        if self.spec.stem != "imagenet" or not self.cut.early == self.cut.streams == 1:
            return 0
        pairs = zip(self.spec.blocks[:-2], self.parent.network.spec.blocks, strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    def blank(self) -> Network:
        """With random weights, which take as long to run."""
        parent = self.parent.network
        head = {"classes": parent.classes, "classifier_activation": parent.task.activation}
        model = ResNet(self.spec, weights=None, input_shape=(*self.size, 3), **head)  # type: ignore[arg-type]
        return replace(Network.of(model, self.spec, replace(parent.rule, size=self.size)), task=parent.task)

    def network(self, distiller: Distiller) -> Network:
        parent = self.parent.network
        network = keep_blocks(parent.at_size(self.size), self.spec.blocks)
        if not (widths := cut_widths(network.spec, self.cut)):
            return network
        (network, _), dtype = distiller.with_fitted_head(network), distiller.devices.precision
        batches = (distiller.lessons.batch(FITTED_STEPS + step, self.size) for step in range(WEIGHED_STEPS))
        pairs = [(images, targets) for (images, _), targets in batches]
        kept = best_channels(network, importance(network, pairs, distiller.pictures.task, dtype), widths)
        return keep_channels(lean_on_kept(network, kept, [images for images, _ in pairs], dtype), kept)
