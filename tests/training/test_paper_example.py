from PIL import Image

from keras_resnet import Run


def test_the_paper_example_trains_draws_and_redraws(project, python, make_photos, tmp_path):
    data = make_photos(
        tmp_path / "data", {f"{split}/{name}": 4 for split in ("train", "test") for name in "ab"}
    )
    example, out = project / "examples/reproduce_paper.py", tmp_path / "out"
    table = python(
        example, data, "--out", out, "--depths", 20, "--kinds", "plain", "--fraction", 2 / 64_000
    ).stdout
    run = Run(out / "plain20")
    assert run.record["settings"]["network"]["residual"] is False
    name, steps, _, error = table.splitlines()[1].split()
    assert (name, steps, float(error)) == ("plain20", "2", 100 * (1 - run.record["result"]["top1"]))
    (out / "figure.png").unlink()
    assert python(example, "--out", out).stdout == table
    with Image.open(out / "figure.png") as figure:
        assert figure.size == (800, 450)
