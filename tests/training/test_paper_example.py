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


def test_a_short_last_epoch_is_averaged_with_the_one_before(project, python, tmp_path):
    (tmp_path / "resnet20.csv").write_text(
        "step,accuracy,val_accuracy\n90,0.5,0.5\n180,0.9,0.8\n190,0.7,0.85\n"
    )
    (tmp_path / "classes.csv").write_text("not,a,history\n")
    table = python(project / "examples/reproduce_paper.py", "--out", tmp_path).stdout
    assert table.splitlines()[1].split() == ["resnet20", "190", "12.00", "15.00", "8.75"]
