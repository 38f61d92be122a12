from setuptools import find_packages, setup

# The runners stand apart in the repository, and `export --platform` copies them from the installed package.
setup(
    packages=[*find_packages(include=["keras_resnet*"]), "keras_resnet.runners"],
    package_dir={"keras_resnet.runners": "export"},
)
