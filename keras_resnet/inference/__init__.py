"""Running a model of any kind: prediction, evaluation and timing."""
