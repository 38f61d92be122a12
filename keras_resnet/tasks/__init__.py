"""One file for each kind of output. Nothing outside this folder branches on the kind."""

from keras_resnet.tasks.base import TASKS, Metric, Task, get_task
from keras_resnet.tasks.single import Prediction, SingleLabel

__all__ = ["TASKS", "Metric", "Prediction", "SingleLabel", "Task", "get_task"]
