"""The networks. `spec`, `family`, `plan`, `cost` and `stamp` describe them without importing Keras."""
