"""The receiving side. It is installed as `keras_resnet.runners`, from where `export --platform` copies it."""
