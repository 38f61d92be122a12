import csv

import numpy as np
import pytest

from keras_resnet import Card, ResizeRule, ResNet20
from keras_resnet.data.splits import Split
from keras_resnet.reports.run_page import write_report

ODD = (
    "<script>",
    "=1+1",
    '"><img src=x onerror=alert(1)>',
    "</script><script>alert(2)</script>",
    "$犬 {{7}}$",
)
HISTORY = [
    {"epoch": 1, "step": 5, "learning_rate": 0.1, "loss": 1.5, "accuracy": 0.4},
    {"epoch": 2, "step": 10, "learning_rate": 0.01, "loss": np.nan, "accuracy": 0.6, "val_loss": 1.1},
]


@pytest.fixture
def show(page, tmp_path):
    """Write and open the report of a model that answered `predicted`, more surely with each picture."""

    def show(labels, truth, predicted, history=HISTORY, sources=None):
        probabilities = np.zeros((len(truth), len(labels)), np.float32)
        probabilities[np.arange(len(truth)), predicted] = np.linspace(0.6, 1, len(truth))
        pictures = sources or np.random.default_rng(0).integers(0, 256, (len(truth), 16, 16, 3), np.uint8)
        write_report(
            tmp_path / "report.html",
            model=ResNet20(weights=None, classes=len(labels), input_shape=(16, 16, 3)),
            card=Card(tuple(labels), ResizeRule((16, 16))),
            split=Split(pictures, np.array(truth), [f"<b>{row}.jpg" for row in range(len(truth))]),
            outputs=probabilities,
            history=history,
            record={"data": "<i>photos", "recipe": {"epochs": 2}, "classes": list(labels)},
        )
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [page.url]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")

    return show


def rows(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{table} tbody tr:visible").evaluate_all(script)


def test_figures_are_right_and_odd_names_stay_text(show, page, tmp_path):
    show(ODD, truth=[0, 0, 0, 1, 1, 2, 3, 3], predicted=[0, 1, 1, 1, 1, 2, 3, 0])
    assert page.inner_text("#score") == "62.5%"
    assert rows(page, "#matrix")[:2] == [["<script>", "1", "2", "", "", ""], ["=1+1", "", "2", "", "", ""]]
    assert rows(page, "#pairs") == [["<script>", "=1+1", "2 of 3"], [ODD[3], "<script>", "1 of 2"]]
    classes = rows(page, "#classes")
    assert (classes[0], classes[-1]) == (["<script>", "3", "50.0%", "33.3%", "40.0%"], [ODD[4], "0", *"–––"])
    assert {row[0] for row in classes} == set(ODD)
    captions = page.locator(".mistake figcaption").all_inner_texts()
    assert captions[::3] == ["<b>7.jpg", "<b>2.jpg", "<b>1.jpg"]
    assert captions[1:3] == ["Predicted: <script> 100.0%", f"True: {ODD[3]} 0.0%"]
    assert rows(page, "#settings")[:2] == [["data", "<i>photos"], ["recipe.epochs", "2"]]
    with (tmp_path / "classes.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["class"] for row in csv.DictReader(file)] == ["<script>", "'=1+1", *ODD[2:]]


def test_a_thousand_classes_can_be_searched_sorted_and_pointed_at(show, page, tmp_path):
    labels = [*ODD, *(f"class {index}" for index in range(len(ODD), 1000))]
    truth = np.arange(5000) % 1000
    show(labels, truth, predicted=np.where(truth == 700, 3, truth))
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
    assert rows(page, "#classes")[0][0] == "class 700"
    page.click("#classes button:text('Precision')")
    ordered = rows(page, "#classes")
    assert (ordered[0][:3], ordered[-1][0]) == ([ODD[3], "5", "50.0%"], "class 700")
    page.fill("#search", "SS 99")
    assert {row[0] for row in rows(page, "#classes")} == {f"class {i}" for i in (99, *range(990, 1000))}
    page.hover("canvas", position={"x": 4, "y": 418})
    assert page.inner_text("#pointed") == f"class 700 → {ODD[3]}: 5 of 5"
    red, _, blue, _ = page.evaluate("[...pen.getImageData(4, 840, 1, 1).data]")
    assert red > blue


def test_a_run_with_no_mistakes_and_no_history(show, page):
    show("ab", truth=[0, 1], predicted=[0, 1], history=[])
    assert page.inner_text("#score") == "100.0%"
    assert page.locator(".mistake, #curves img").count() == 0


def test_a_picture_that_has_gone_does_not_stop_the_report(show, page, tmp_path):
    show("ab", truth=[0, 1], predicted=[1, 0], sources=[np.zeros((8, 8, 3), np.uint8), tmp_path / "gone.jpg"])
    assert page.locator(".mistake").count() == 1


def test_on_a_phone_nothing_is_clipped_or_broken_and_a_large_matrix_answers_a_tap(show, page):
    page.set_viewport_size({"width": 390, "height": 800})
    truth = np.arange(60) % 30
    show([f"Golden Delicious {index}" for index in range(30)], truth, np.where(truth == 29, 0, truth))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    last = page.locator("#classes th").last.bounding_box()
    assert last["x"] + last["width"] <= 390
    assert page.locator("#curves img").first.bounding_box()["height"] > 200
    assert page.locator("#settings td").first.bounding_box()["width"] > 200
    canvas = page.locator("canvas")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    for event in ("pointerdown", "click"):  # a tap moves no pointer beforehand
        canvas.dispatch_event(event, {"clientX": box["x"] + 3, "clientY": box["y"] + box["height"] - 3})
    assert page.inner_text("#pointed") == "Golden Delicious 29 → Golden Delicious 0: 2 of 2"
