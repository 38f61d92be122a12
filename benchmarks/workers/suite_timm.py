"""A timm loop on our own checkpoint, with all layers trained."""

import sys

from suite_task import SuiteTask
from timm_loop import finetune

task = SuiteTask(*sys.argv[1:])
task.report(finetune(task, "resnet18.a1_in1k", 2e-3)[1])
