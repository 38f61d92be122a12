"""The optimizer's update in one pass over each weight, where Keras takes up to ten."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf


def fuse(model: keras.Model) -> None:
    optimizer: Any = getattr(model, "optimizer", None)
    if type(optimizer) in (keras.optimizers.Adam, keras.optimizers.AdamW) and not optimizer.amsgrad:
        vars(optimizer)["update_step"] = partial(_adam, optimizer)
    elif type(optimizer) is keras.optimizers.SGD and optimizer.momentum:
        vars(optimizer)["update_step"] = partial(_momentum, optimizer)
    for weight in model.trainable_weights:
        if type(weight.regularizer) is keras.regularizers.L2:
            weight.regularizer = _FusedL2(weight.regularizer.l2)


class _FusedL2(keras.regularizers.L2):
    def __call__(self, x: Any) -> Any:
        return tf.nn.l2_loss(x) * (2 * self.l2)


def _adam(optimizer: Any, gradient: Any, variable: Any, learning_rate: Any) -> None:
    index = optimizer._get_variable_index(variable)
    step = tf.cast(optimizer.iterations + 1, variable.dtype)
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=optimizer._momentums[index].value.handle,
        v=optimizer._velocities[index].value.handle,
        beta1_power=optimizer.beta_1**step,
        beta2_power=optimizer.beta_2**step,
        lr=tf.cast(learning_rate, variable.dtype),
        beta1=optimizer.beta_1,
        beta2=optimizer.beta_2,
        epsilon=optimizer.epsilon,
        grad=gradient,
    )


def _momentum(optimizer: Any, gradient: Any, variable: Any, learning_rate: Any) -> None:
    tf.raw_ops.ResourceApplyKerasMomentum(
        var=variable.handle,
        accum=optimizer.momentums[optimizer._get_variable_index(variable)].value.handle,
        lr=tf.cast(learning_rate, variable.dtype),
        grad=gradient,
        momentum=optimizer.momentum,
        use_nesterov=optimizer.nesterov,
    )
