def test_the_own_fit_example_learns_the_digits(project, python, tmp_path):
    said = python(project / "examples/own_fit.py", tmp_path / "digits.keras").stdout
    assert float(said.split()[-1]) > 0.9
