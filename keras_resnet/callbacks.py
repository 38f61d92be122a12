"""Callbacks for a user's own `model.fit`."""

from keras_resnet.training.optimizers.step_decay import StepDecay

__all__ = ["StepDecay"]
