"""Damaged files, and files whose checksum is right and whose content is not."""

import copy
import io
import json
import pickle
import struct
import zipfile
import zlib

import numpy as np
import pytest
from shipping import MIX, fit, table
from sklearn.svm import SVR

import plugboost as pb
from plugboost.model_file import container, packing

pytestmark = pytest.mark.filterwarnings("ignore")
X, y = table(200)


class Saved:
    def __init__(self, folder, learner, n_estimators):
        self.path = folder / "model.plugboost"
        labels = np.array(list("abc"))[np.digitize(y + 9 * (X["town"] < "C"), [-1, 5])]
        fit(learner, X, labels, pb.BoostingClassifier, n_estimators=n_estimators).save(self.path)
        self.content = self.path.read_bytes()
        self.text, self.data = container.read(self.path)

    def load(self, content):
        self.path.write_bytes(content)
        return pb.load(self.path)

    def load_sealed(self, manifest, data, version=container.VERSION):
        text = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
        return self.load(container.header(text, data, version) + text + bytes(data))

    def open(self):
        """The manifest, a function from one of its array nodes to the array, and the data."""
        data = bytearray(self.data)

        def array(node):
            _, dtype, shape, _, start = node["$"]
            return np.frombuffer(data, dtype, np.prod(shape), start)

        return json.loads(self.text), array, data


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return Saved(tmp_path_factory.mktemp("mix"), MIX, len(MIX))


def first_step(manifest):
    return manifest["model"]["ensemble"]["rounds"][0]["terms"][0]["data"]


def test_a_cut_anywhere_is_called_that(saved):
    for length in [*range(80), *range(80, len(saved.content), 211), len(saved.content) - 1]:
        with pytest.raises(pb.ModelFileError, match="cut short"):
            saved.load(saved.content[:length])


def test_a_flipped_bit_anywhere_is_called_an_alteration(saved):
    for place in [*range(80), *range(80, len(saved.content), 211), len(saved.content) - 1]:
        content = bytearray(saved.content)
        content[place] ^= 1 << place % 8
        with pytest.raises(pb.ModelFileError, match="altered"):
            saved.load(content)
    with pytest.raises(pb.ModelFileError, match="altered"):
        saved.load(saved.content + b"\0")


def test_a_later_format_is_called_that(saved):
    with pytest.raises(pb.ModelFileError, match=r"later format \(version 4\)"):
        saved.load_sealed(b"anything", b"", version=4)


def test_a_pickle_is_not_opened(saved):
    with pytest.raises(pb.ModelFileError, match="not a plugboost model"):
        saved.load(pickle.dumps(pb.BoostingRegressor()))


def test_absurd_sizes_are_refused(saved):
    fields = struct.pack("<12sIQQ32s", container.MAGIC, 1, 10, 2**60, bytes(32))
    with pytest.raises(pb.ModelFileError, match="claims"):
        saved.load(fields + struct.pack("<I", zlib.crc32(fields)))
    for shape in ([2**40], [2**20, 2**20], [0, 2**62], [-1]):
        manifest, _, data = saved.open()
        first_step(manifest)["values"]["$"][2] = shape
        with pytest.raises(pb.ModelFileError, match="more than the file holds"):
            saved.load_sealed(manifest, data)
    with pytest.raises(pb.ModelFileError, match="RecursionError"):
        saved.load_sealed(b"[" * 100_000, b"")


def test_arrays_cannot_be_used_many_times_to_inflate_a_model(saved):
    manifest, _, data = saved.open()
    manifest["model"]["ensemble"]["rounds"][0]["terms"] *= 50
    with pytest.raises(pb.ModelFileError, match="more than the file holds"):
        saved.load_sealed(manifest, data)


@pytest.mark.parametrize("nested", [False, True])
def test_a_compression_bomb_is_not_unpacked(nested, tmp_path):
    def archive(name, content, compression):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", compression, compresslevel=1) as file:
            file.writestr(name, content)
        return buffer.getvalue()

    bomb = archive("schema.json", bytes(10**8 if nested else 10**6), zipfile.ZIP_DEFLATED)
    bomb = archive("1.npz", bomb, zipfile.ZIP_STORED) if nested else bomb
    saved = Saved(tmp_path, SVR(), 1)
    manifest, _, data = saved.open()
    manifest["objects"] = {"$": ["array", "|u1", [len(bomb)], "C", len(data)]}
    with pytest.raises(pb.ModelFileError, match="absurd size" if nested else "is compressed"):
        saved.load_sealed(manifest, data + bomb)


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("left", 10**6, "outside its arrays"),
        ("left", -(2**31), "outside its arrays"),
        ("right", 0, "outside its arrays"),
        ("right", -1, "twice"),
        ("feature", 5, "points outside"),
        ("feature", -1, "points outside"),
        ("outputs", 3, "points outside"),
        ("sizes", 2**31 - 1, "shape"),
        ("sizes", -1, "negative size"),
        ("n_levels", 2**31 - 1, "shape"),
        ("n_levels", -1, "negative number"),
        ("levels", 2**31 - 1, "does not exist"),
        ("values", np.nan, "NaN"),
        ("weights", -1, "negative weight"),
    ],
)
def test_trees_that_lie_are_refused(saved, name, value, problem):
    manifest, array, data = saved.open()
    array(first_step(manifest)[name])[0] = value
    with pytest.raises(pb.ModelFileError, match=problem):
        saved.load_sealed(manifest, data)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "MIN_BYTES", 0)
        return Saved(tmp_path_factory.mktemp("packed"), MIX, len(MIX))


@pytest.mark.parametrize("seed", range(5))
def test_packing_gives_back_every_byte(seed):
    rng = np.random.default_rng(seed)
    arrays = [np.zeros(2**19 * (1 + 9 * (seed % 2)), np.uint8), np.zeros(0), rng.normal(size=999)]
    for dtype, n_distinct in zip(["u2", "i4", "f8", "f8"], [1, 256, 257, 66_000], strict=True):
        arrays.append(rng.permutation(np.arange(2 * n_distinct + seed) % n_distinct).astype(dtype))
    content = b"{}", b"".join(array.tobytes() for array in arrays)
    small = packing.pack(*content, [(array.itemsize, len(array)) for array in arrays])
    assert len(small[1]) < len(content[1]) / 2 and packing.unpack(*small) == content


def test_a_packed_file_cannot_claim_more_than_is_in_proportion(packed):
    for runs in ([[8, 2**40, 0]], [[8, 2**40, 1]], [[1, 32 * len(packed.data), 1]] * 3):
        manifest, _, data = packed.open()
        manifest["packed"]["runs"] = runs
        with pytest.raises(pb.ModelFileError, match="more than the file holds"):
            packed.load_sealed(manifest, data)


def test_a_packed_file_with_any_wrong_size_is_refused(packed):
    assert len(packed.load(packed.content).predict(X)) == len(X)
    manifest, _, data = packed.open()
    for node, key in list(places(manifest["packed"]))[:40]:
        right = node[key]
        for node[key] in (-1, None, 2**70, 3 + right if isinstance(right, int) else [1]):
            with pytest.raises(pb.ModelFileError):
                packed.load_sealed(manifest, data)
        node[key] = right


def test_parameters_cannot_name_code_to_run(saved):
    manifest, _, data = saved.open()
    for module, name in [("utils", "murmurhash3_32"), ("conftest", "x"), ("datasets", "load_iris")]:
        manifest["model"]["parameters"]["loss"] = {"sklearn": [module, name, {"dict": []}]}
        assert "give it again" in repr(saved.load_sealed(manifest, data).loss)


def places(node):
    """Each container inside a manifest, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def fuzz(saved, seed):
    """Load a changed file with a fresh checksum, and use the model if it is accepted."""
    rng = np.random.default_rng(seed)
    manifest, array, data = saved.open()
    every = list(places(manifest))
    if seed % 2:
        arrays = [array(node) for node, key in every if key == "$" and node[key][0] == "array"]
        target = arrays[rng.integers(len(arrays))]
        odd = [0, 1, -1, 2, -2, 7, 255, 2**31 - 1, -(2**31), 1e300, np.nan, np.inf]
        target[rng.integers(len(target) or 1) :][:1] = rng.choice(odd, 1).astype(target.dtype)
    else:
        (node, key), (other, its) = (every[i] for i in rng.integers(len(every), size=2))
        odd = [None, True, -1, 0, 1, 2**70, 0.5, "", "x", [], {}, copy.deepcopy(other[its])]
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = odd[rng.integers(len(odd))]
    try:
        model = saved.load_sealed(manifest, data)
    except pb.ModelFileError:
        return "refused"
    model.set_params(n_jobs=1)
    try:
        assert len(model.predict(X)) == len(model.predict_proba(X)) == len(X)
    except (ValueError, TypeError) as error:  # A changed schema may well not suit the table.
        assert "olumn" in str(error)
        return "loaded"
    assert model.feature_importances_.shape == (model.n_features_in_,)
    assert len(model.explain(X[:2], background=X[:1]).values) == 2
    return "loaded"


def test_fuzzed_files_are_refused_or_work(saved):
    outcomes = [fuzz(saved, seed) for seed in range(600)]
    assert min(outcomes.count("refused"), outcomes.count("loaded")) > 100


def test_fuzzed_files_of_derived_and_symmetric_trees_are_refused_or_work(tmp_path):
    learners = ["encoded(min_levels=2)", "combined(n_combined=4)", "symmetric(depth=3)"]
    saved = Saved(tmp_path, learners, 3)
    outcomes = [fuzz(saved, seed) for seed in range(1, 200, 2)]
    assert min(outcomes.count("refused"), outcomes.count("loaded")) > 15
