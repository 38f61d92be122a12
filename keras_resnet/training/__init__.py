"""Recipes, and the run that carries one out through `model.fit`."""
