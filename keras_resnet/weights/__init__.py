"""Pretrained weights and the user's own. `catalog` imports neither Keras nor NumPy."""
