"""The whole job, on a network that is large enough to time and a task that is easy to learn."""

import json
import math
import shutil
from dataclasses import replace

import keras
import numpy as np
import onnx
import pytest

import keras_resnet
from keras_resnet import InputError, ResizeRule, Run, Spec, TargetMissed
from keras_resnet.compression import candidates, search, teaching, timing
from keras_resnet.compression.goal import Goal, Measures
from keras_resnet.compression.int8_files import Int8Files
from keras_resnet.compression.network import Network
from keras_resnet.compression.pictures import train_val_test
from keras_resnet.compression.students import Parent, Student
from keras_resnet.compression.teaching import Distiller
from keras_resnet.data.fingerprints import extended
from keras_resnet.data.preparation import find_unlabelled, prepare_data
from keras_resnet.export.int8.recover import Quantiser
from keras_resnet.export.verify import Verifier
from keras_resnet.lineage import Lineage
from keras_resnet.models.cost import cost
from keras_resnet.models.family import FAMILY
from keras_resnet.tasks import SingleLabel
from keras_resnet.training.checkpointer import Checkpointer

CLASSES = ("<b>moss", "rust", "sky")
SPEC = Spec((1, 1), (16, 64), stem="cifar")
SETTINGS = {
    "weights": None,
    "recipe": "tricks",
    "steps": 60,
    "batch_size": 12,
    "min_epoch_steps": 60,
    "learning_rate": 0.02,
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory, make_photos):
    counts = {f"{split}/{name}": n for split, n in (("train", 12), ("val", 8)) for name in CLASSES}
    return make_photos(tmp_path_factory.mktemp("photos"), counts)


@pytest.fixture(scope="module")
def original(photos, tmp_path_factory):
    return keras_resnet.train(photos, SPEC, tmp_path_factory.mktemp("original"), **SETTINGS)


@pytest.fixture
def quick(monkeypatch, measure_by_size):
    """One short candidate, and no clock."""
    monkeypatch.setattr(Int8Files, "measure", measure_by_size)
    monkeypatch.setattr(candidates, "CANDIDATES", 1)
    monkeypatch.setattr(Distiller, "steps", search.TRIAL_STEPS)


def test_the_command_leaves_an_ordinary_smaller_run(cli, original, photos, tmp_path):
    out = tmp_path / "small"
    done = cli("compress", original, photos, "--size-mb", 0.035, "--minutes", 0.1, "--out", out)
    assert "Chose original, " in done.stdout and "95% interval" in done.stdout and "Tried" in done.stderr
    run = Run(out)
    result = run.record["compression"]
    assert result["bytes"] <= 35_000 < result["original"]["bytes"]
    assert result["top1"] == result["original"]["top1"] == 1
    assert not run.search.exists()
    assert all(type(layer).__module__.startswith("keras.") for layer in run.load_model().layers)
    assert "Accuracy against latency" in (page := (out / "report.html").read_text()) and "<b>moss" not in page

    parts = json.loads((out / "split.json").read_text())
    assert len({name for names in parts.values() for name in names}) == sum(map(len, parts.values())) == 60
    assert result["images"] == len(parts["test"]) == 12

    exported = keras_resnet.export.to_onnx(run, tmp_path / "small.onnx", int8=photos)
    assert exported.path.read_bytes() == (out / "measured.int8.onnx").read_bytes()
    assert (exported.bytes, exported.pictures, exported.method) == (result["bytes"], 12, "the usual ranges")
    scored = keras_resnet.evaluate(exported.path, photos)
    assert (scored.top1, scored.images, scored.left_out["chose"], scored.scored["chose"]) == (1, 12, 12, 0)
    bare = keras_resnet.export.to_onnx(run, tmp_path / "bare.onnx", int8=photos, unknown=False)
    assert not keras_resnet.Classifier(bare.path).tells_unknown
    tuned = keras_resnet.train(photos, run, tmp_path / "tuned", recipe="probe")
    assert tuned.record["settings"]["network"] == run.record["settings"]["network"]
    with pytest.raises(InputError, match="holds a run of `compress`"):
        keras_resnet.train(photos, run, out)


def multiply_adds(file):
    """Counted in the ONNX file, by ONNX's own shapes."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(file)).graph
    shapes = {
        one.name: [n.dim_value or 1 for n in one.type.tensor_type.shape.dim] for one in graph.value_info
    }
    shapes |= {one.name: list(one.dims) for one in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    return sum(
        math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:]) for node in convolutions
    )


def test_train_meets_a_budget_of_work_in_the_file_that_is_exported(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "TURNS", 1)
    monkeypatch.setattr(timing, "milliseconds", lambda runtime: multiply_adds(runtime.name) / 1e6)
    monkeypatch.setattr(candidates, "CANDIDATES", 1)
    monkeypatch.setattr(Distiller, "steps", search.TRIAL_STEPS)

    def train(**changes):
        return keras_resnet.train(photos, SPEC, tmp_path / "run", **SETTINGS | {"latency_ms": 1.5} | changes)

    for asked, message in ({"latency_ms": -1}, "above 0"), ({"latency_ms": None, "format": "onnx"}, "budget"):
        with pytest.raises(InputError, match=message):
            train(**asked)
    assert not (tmp_path / "run").exists()
    run = train()
    result, exported = (
        run.record["compression"],
        keras_resnet.export.to_onnx(run, tmp_path / "m.onnx", int8=photos),
    )
    assert 0.5e6 < multiply_adds(exported.path) == pytest.approx(1e6 * result["latency_ms"])
    assert result["latency_ms"] <= 1.5
    assert 1e6 * result["original"]["latency_ms"] == pytest.approx(cost(SPEC, 16, 3).multiply_adds, rel=1e-3)
    assert run.original.finished and result["top1"] == 1

    monkeypatch.setattr(keras.Model, "fit", None)
    assert train().record == run.record
    with pytest.raises(InputError, match=r"latency_ms was 1\.5, is 1"):
        train(latency_ms=1)


def test_a_file_that_export_would_refuse_is_a_miss(original, photos, tmp_path, quick, monkeypatch):
    monkeypatch.setattr(Quantiser, "attempts", lambda self, _: self.integer_attempts())
    monkeypatch.setattr(Verifier, "_int8_fault", lambda self, _: self._options.min_agreement and "it is off")
    with pytest.raises(TargetMissed, match="no int8 file of it passes export's check"):
        keras_resnet.compress(original, photos, tmp_path, size_mb=10)
    assert not list(tmp_path.glob("measured.*"))


def test_a_stopped_search_resumes_and_a_missed_target_keeps_the_best(
    original, photos, tmp_path, quick, monkeypatch
):
    def compress(**changes):
        return keras_resnet.compress(
            original, photos, tmp_path, **{"speedup": 1e6, "format": "tflite"} | changes
        )

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpointer, "on_train_end", stop)
        compress()
    with pytest.raises(InputError, match=r"speedup was 1000000.0, is 2"):
        compress(speedup=2)
    with pytest.raises(InputError, match="has no model yet"):
        keras_resnet.train(photos, tmp_path, tmp_path / "other")

    monkeypatch.setattr(teaching, "write_maps", None)  # neither of these may be done again
    monkeypatch.setattr(keras.Model, "fit", None)
    for _ in range(2):
        with pytest.raises(TargetMissed, match=r"as fast, not 1e\+06×") as raised:
            compress()
    assert raised.value.run.load_model().count_params() < original.load_model().count_params() / 10
    assert "The target was not met" in (tmp_path / "report.html").read_text()


def test_a_ruined_model_is_a_miss_unless_the_loss_was_allowed(original, photos, tmp_path, quick, monkeypatch):
    monkeypatch.setattr(Int8Files, "answers", lambda judge, file, pictures: np.eye(3)[pictures.labels - 1])
    with pytest.raises(TargetMissed, match=r"loses 100\.0 points"):
        keras_resnet.compress(original, photos, tmp_path, size_mb=10)
    fast = Measures(1, 5, 1)
    assert not Goal(speedup=4).misses(fast, loss=6, sure_loss=2)
    assert not Goal(speedup=4, max_loss=10).misses(fast, loss=9, sure_loss=6)


def test_a_model_that_meets_the_target_is_kept_as_it_is(original, photos, make_photos, tmp_path, quick):
    extra = make_photos(tmp_path / "extra", {"loose": 4})
    (extra / "broken.jpg").write_text("not a picture")
    run = keras_resnet.compress(original, photos, tmp_path / "out", size_mb=10, unlabelled=extra)
    assert run.record["data"]["unlabelled"] == 4
    np.testing.assert_equal(run.load_model().get_weights(), original.load_model().get_weights())


@pytest.mark.parametrize(("limit", "found"), [(5, 4.76), (7, 6.73), (100, 32), (1.1, 1.19)])
def test_an_accuracy_alone_asks_for_the_fastest_model_within_it(limit, found):
    tried = []
    candidates.climb(lambda speedup, share: tried.append(speedup) or speedup <= limit, lambda speedup: True)
    assert max((one for one in tried if one <= limit), default=min(tried)) == pytest.approx(found, abs=0.01)


@pytest.mark.parametrize(("begun", "expected"), [((), [4]), ((8,), [4, 8])])
def test_once_the_time_is_up_only_speed_ups_that_were_begun_count(begun, expected):
    tried = []
    candidates.climb(lambda speedup, share: not tried.append(speedup), lambda speedup: speedup in begun)
    assert tried == expected


def test_a_candidate_that_its_trial_found_too_slow_comes_last():
    slow, good, poor = (
        search.Trial(1, speedup, 0, "", "", 60, 0, loss) for speedup, loss in ((2.4, 1), (3, 2), (4, 3))
    )
    assert sorted((slow, poor, good), key=lambda one: one.rank(Goal(speedup=2.5))) == [good, poor, slow]


QUIET, BUSY = (2, 1), (18, 2)  # milliseconds of the original and the candidate


@pytest.mark.parametrize(
    ("turns", "files", "speedups"),
    [
        ([QUIET, BUSY, QUIET], "ab", [2, 2]),  # a busy moment is timed again
        ([QUIET, BUSY, BUSY, BUSY], "ab", [2, 1]),  # and a busy hour does not flatter the candidate
        ([QUIET, (2, 5), (2.2, 1.1)], "aaa", [2, 2, 2]),  # one slow timing of a file does not decide
    ],
)
def test_a_latency_comes_from_all_of_a_files_timings(turns, files, speedups, monkeypatch, tmp_path):
    timings, watch = iter(np.ravel(turns)), timing.Stopwatch(None)
    monkeypatch.setattr(timing, "TURNS", 1)
    monkeypatch.setattr(timing, "open_runtime", lambda *_: None)
    monkeypatch.setattr(timing, "milliseconds", lambda _: next(timings))
    (tmp_path / "original").touch()
    for content, speedup in zip(files, speedups, strict=True):
        (tmp_path / "file").write_text(content)
        assert watch.latency(tmp_path / "file", tmp_path / "original")[1] == speedup
    assert not list(timings)


@pytest.mark.parametrize(
    ("efficiency", "expected"),
    [
        (1, ["resnet18-slim-160px", "resnet18-short-176px"]),
        (0.5, ["resnet18-slim-112px", "resnet18-short-128px"]),
        (1.7, ["resnet18-slim-208px", "resnet18-short-224px", "original-short-160px"]),
    ],
)
def test_each_candidate_gets_the_largest_pictures_that_its_timing_allows(efficiency, expected):
    networks = {n: Network(FAMILY[n], {}, None, ResizeRule(), 5) for n in ("resnet18", "resnet50")}
    whole = Student.whole(networks["resnet50"])

    def timed(one):
        return Measures(1, efficiency * whole.multiply_adds / one.multiply_adds, one.parameters)

    parents = [Parent("resnet18", networks["resnet18"]), whole.parent]
    offered = candidates.Candidates(networks["resnet50"], Measures(1, 1, 24e6), parents, timed)
    assert [one.name for one in offered.meeting(Goal(speedup=4))] == expected


def test_unlabelled_pictures_never_include_held_out_ones(photos, make_photos, tmp_path):
    make_photos(tmp_path, {"new": 3})
    shutil.copytree(photos / "val" / "sky", tmp_path / "copies")
    data = prepare_data(keras_resnet.open_dataset(photos), 0, 0)
    card = keras_resnet.Card(CLASSES, ResizeRule(), lineage=data.lineage(Lineage()))
    assert sorted(find_unlabelled(tmp_path, data, card, 0)[0].sources) == sorted((tmp_path / "new").iterdir())
    with pytest.raises(InputError, match="only copies"):
        find_unlabelled(tmp_path / "copies", data, card, 0)
    extra, prints = find_unlabelled(tmp_path, data, card, 0)
    taught = replace(card, lineage=extended(card.lineage, {"train": extra}, {"train": prints}))
    assert len(find_unlabelled(tmp_path, data, taught, 0)[0]) == 3  # they may teach its student too


def test_a_folder_without_splits_keeps_the_parts_that_the_model_was_trained_with(make_photos, tmp_path):
    photos = make_photos(tmp_path / "photos", dict.fromkeys(CLASSES, 50), side=8)
    settings = {"weights": None, "recipe": "tricks", "steps": 1, "val_share": 0.1, "seed": 3}
    run = keras_resnet.train(photos, Spec((1,), (4,), stem="cifar"), tmp_path / "run", **settings)
    parts = train_val_test(
        keras_resnet.open_dataset(photos), keras_resnet.Classifier(run).card, 0.1, 3
    ).dataset.splits
    assert {name: list(part.names) for name, part in parts.items()} == json.loads(
        (run.path / "split.json").read_text()
    )


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "give a target"),
        ({"speedup": 1}, "above 1"),
        ({"latency_ms": float("nan")}, "above 0"),
        ({"max_loss": -1}, "from 0"),
        ({"speedup": 2, "format": "savedmodel"}, "not one of"),
        ({"speedup": 2, "unlabelled": "nowhere"}, "does not exist"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(asked, message, original, photos, tmp_path):
    with pytest.raises(InputError, match=message):
        keras_resnet.compress(original, photos, tmp_path / "out", **asked)
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_compressed_is_refused_with_the_reason(original, photos, make_photos, tmp_path):
    (tmp_path / "model.onnx").touch()
    two = make_photos(tmp_path / "two", {"rust": 60, "sky": 60})
    few = make_photos(tmp_path / "few", dict.fromkeys(CLASSES, 10))
    for model, data, out, reason in [
        (tmp_path / "model.onnx", photos, tmp_path / "out", "an exported file cannot be trained"),
        (original, two, tmp_path / "out", "no pictures of 1 of the model's 3 classes, such as '<b>moss'"),
        (original, few, tmp_path / "out", "too few pictures"),
        (original, photos, original, "holds a run of `train`"),
    ]:
        with pytest.raises(InputError, match=reason):
            keras_resnet.compress(model, data, out, speedup=2)


def test_the_intervals_cover_the_truth_95_times_in_100():
    # Newcombe (1998) gives Wilson's interval for 81 of 263.
    task, answers = SingleLabel(), np.eye(2)
    assert task.interval(np.zeros(263, int), answers[1 - (np.arange(263) < 81)]) == pytest.approx(
        [0.2553, 0.3662], abs=1e-4
    )
    random, covered = np.random.default_rng(0), []
    for _ in range(1000):
        kinds = random.choice(4, 300, p=[0.85, 0.06, 0.03, 0.06])  # both right, lost, gained, both wrong
        low, high = task.loss_interval(np.zeros(300, int), answers[kinds % 2], answers[kinds // 2])
        covered.append(low <= 3 <= high)
    assert 0.93 < np.mean(covered) < 0.975
