"""Time one of the package's functions, in a program that has already imported Keras: CALL OUT."""

import json
import sys
import time
from operator import attrgetter

from protocol import report

import keras_resnet
from keras_resnet.training.devices import prefer_fast_kernels

prefer_fast_kernels()
import keras  # noqa: E402, F401

function, arguments, options = json.loads(sys.argv[1])
if function != "embed":  # which returns an array
    options["out"] = sys.argv[2]
began = time.perf_counter()
attrgetter(function)(keras_resnet)(*arguments, **options)
report(seconds=time.perf_counter() - began)
