"""One file for each kind of output. Nothing outside this folder branches on the kind."""

from keras_resnet.tasks.base import TASKS, Metric, Task, get_task, task_for
from keras_resnet.tasks.binary import Binary
from keras_resnet.tasks.embedding import Embedding
from keras_resnet.tasks.multilabel import MultiLabel
from keras_resnet.tasks.regression import Regression
from keras_resnet.tasks.single import Prediction, SingleLabel

__all__ = ["TASKS", "Metric", "Prediction", "Task", "get_task", "task_for"]
__all__ += ["Binary", "Embedding", "MultiLabel", "Regression", "SingleLabel"]
