"""`ulpian check` and `ulpian ref` on good files."""

import json
import subprocess

import numpy as np
import pytest
from running import BUILD, FIXTURES, environment, ulpian
from tensor_files import draw, expect, layernorm, load, save

X = draw(5, 12)
Y = layernorm(X).astype(np.float32)
FILES = "layernorm.fwd x=x.npy y=y.npy"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
def test_npy_in_every_form(version, dtype):
    x = X.astype(dtype)
    for name, array in ("x", np.asfortranarray(x)), ("y", layernorm(x).astype(dtype)):
        with open(f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version)
    expect(0, f"x=5x12 scale=none bias=none mean=none rstd=none dtype=f{x.itemsize * 8}", "check", FILES)


def test_an_output_that_cannot_be_judged_is_no_pass():
    np.save("x.npy", (X * 1e20).astype(np.float32))
    np.save("y.npy", np.nan * Y)
    done = ulpian("check", FILES)
    assert done.returncode == 3 and "arithmetic=f64" in done.stdout + done.stderr
    expect(1, "wrong", "check", FILES, "--contract", "arithmetic=f64")


def test_a_wrong_output_is_explained_and_replayed():
    np.save("x.npy", X)
    np.save("my y.npy", layernorm(X, ddof=1).astype(np.float32))
    case = "layernorm.fwd x=x.npy y='my y.npy'"
    expect(1, "unbiased-variance", "check", case, "--contract", "chain=8", "--json", "r.json", "--junit", "r.xml")
    with open("r.json") as file:
        report = json.load(file)
    assert report["summary"]["wrong"] == 1
    assert report["cases"][0]["cause"] == "unbiased-variance"
    replay = report["cases"][0]["replay"]
    assert "chain=8" in replay
    done = subprocess.run(["sh", "-c", f"{BUILD}/{replay}"], env=environment(), capture_output=True, text=True)
    assert done.returncode == 1 and "unbiased-variance" in done.stdout
    expect(0, "rule: atol=1", "check", case, "--rule", "atol=1")
    assert json.loads(ulpian("check", case, "--json", "-").stdout)["format"] == 1


def test_flat_statistics():
    x = draw(2, 3, 12)
    np.save("x.npy", x)
    case = "layernorm.fwd x=x.npy mean=mean.npy"
    for shape in (6,), (6, 1), (2, 3), (2, 3, 1):
        np.save("mean.npy", np.asfortranarray(x.mean(-1).reshape(shape)))
        assert "not judged: rstd y" in expect(0, "mean: 6 elements", "check", case)
        expect(0, "mean: 6 elements", "check", case + " layout=column-major")
    np.save("mean.npy", x[0, 0])
    expect(2, "one element for each group, as in 2x3x1", "check", case)


def test_nan_fails():
    np.save("x.npy", X)
    np.save("y.npy", np.where(np.arange(12) == 7, np.nan, Y).astype(np.float32))
    expect(1, "5 of 60 elements", "check", *FILES.split())


def test_the_contract_decides():
    a = draw(32, 64)
    narrow = (a.view(np.uint32) & 0xFFFFE000).view(np.float32)
    np.save("a.npy", a)
    np.save("d.npy", narrow @ narrow.T)
    case = "contraction eq=mk,nk->mn a=a.npy b=a.npy d=d.npy"
    expect(1, "tf32", "check", case)
    expect(0, "tf32", "check", case, "--contract", "tf32")


def test_rank_zero_and_empty_tensors():
    np.save("a.npy", X[0])
    np.save("d.npy", X[0] @ X[0])
    expect(0, "d: 1 element", "check", "contraction eq=i,i-> a=a.npy b=a.npy d=d.npy")
    for shape in (0, 12), (1 << 40, 0):
        np.save("x.npy", np.zeros(shape))
        np.save("y.npy", np.zeros(shape))
        expect(0, "y: 0 elements", "check", FILES)


def test_integer_inputs_show_one_lost_term():
    np.save("a.npy", np.resize(np.float32([1, -1]), 1 << 20))
    np.save("d.npy", np.float32(1))
    expect(1, "d: 1 of 1", "check", "contraction eq=i-> a=a.npy d=d.npy")


def bf16_bits(array):
    bits = array.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def widen(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)


@pytest.mark.parametrize(
    "saved", [lambda b: b, lambda b: b.view("i2"), lambda b: b.view("V2"), lambda b: b.astype(">u2")]
)
def test_bf16_needs_its_type_stated(saved):
    x = bf16_bits(X)
    np.save("x.npy", saved(x))
    np.save("y.npy", saved(bf16_bits(layernorm(widen(x)))))
    expect(2, "add x.dtype=bf16", "check", FILES)
    expect(0, "dtype=bf16", "check", FILES + " dtype=bfloat16")


def test_widened_files_are_narrowed_only_where_exact():
    x = widen(bf16_bits(X))
    np.save("x.npy", x)
    np.save("y.npy", widen(bf16_bits(layernorm(x))))
    expect(1, "add y.dtype=bf16", "check", FILES)
    expect(0, "dtype=bf16", "check", FILES + " dtype=bf16")
    np.save("y.npy", layernorm(x).astype(np.float32))
    expect(2, "say y.dtype=f32", "check", FILES + " dtype=bf16")
    expect(0, "y.dtype=f32", "check", FILES + " dtype=bf16 y.dtype=f32")


def test_raw_dumps():
    np.pad(X, ((0, 0), (0, 4)), constant_values=np.nan).tofile("x.bin")
    np.concatenate([Y[0, :3], Y[::-1].ravel(), Y[0]]).tofile("y.bin")
    case = "layernorm.fwd x=5x12 x.file=x.bin y.file=y.bin y.strides=-12,1 y.offset=3"
    expect(0, "y: 60 elements", "check", case + " x.strides=16,1")
    expect(2, "x.bin has 320 bytes", "check", case)
    expect(2, "x.bin has 320 bytes", "check", case + " x.strides=16,1 dtype=f64")
    expect(2, "needs the shape of x", "check", "layernorm.fwd x.file=x.bin y.file=y.bin")


@pytest.mark.parametrize(
    "layout", ["layout=column-major", "pad=3", "x.strides=-12,-1", "x.strides=0,1", "y.strides=2^40,1"]
)
def test_a_stated_layout_keeps_the_values(tmp_path, layout):
    save(tmp_path / "t.safetensors", {"x": X, "y": Y}, padding=1)
    expect(0, "y: 60 elements", "check", f"layernorm.fwd {layout}", "t.safetensors")


def test_a_file_from_pytorch():
    file = FIXTURES / "torch-layernorm.safetensors"
    case = "layernorm.fwd eps=1e-6 x.name=input y.name=output"
    expect(0, ": step empty mask\n", "check", case + " scale.name=weight", file)
    assert "left out of the formula: scale" in expect(1, " weight", "check", case, file)
    expect(2, "holds: step empty bias input", "check", "layernorm.fwd", file)
    expect(2, "no tensor 'gamma'", "check", case + " scale.name=gamma", file)
    expect(2, "has the type I64", "check", case + " scale.name=step", file)
    expect(2, "no output was given", "check", "layernorm.fwd x.name=input", file)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz(write):
    x = draw(700, 500)
    y = layernorm(x).astype(np.float32)
    write("t.npz", x=np.asfortranarray(x), y=y.astype(">f4"), step=3, big=x, note="text")
    assert "not used from t.npz: step big note" in expect(0, "y: 350000 elements", "check", "layernorm.fwd", "t.npz")
    expect(1, "wrong", "check", "layernorm.fwd y.name=big", "t.npz")
    write("one.npz", y)
    expect(0, "y: 350000 elements", "check", "layernorm.fwd x=t.npz y=one.npz")
    write("t.npz", x=x, y=y, means=x.mean(-1))
    expect(2, "add mean.name=means", "check", "layernorm.fwd", "t.npz")


def test_a_name_in_two_files_must_have_one_layout():
    x = draw(4, 4)
    np.savez("a.npz", x=x, y=layernorm(x).astype(np.float32))
    np.savez("b.npz", x=x.T)  # the same bytes
    expect(2, "'x' differs between", "check", "layernorm.fwd", "a.npz", "b.npz")


RSTD = (1 / np.sqrt(X.astype(float).var(-1) + 1e-5)).astype(np.float32)


@pytest.mark.parametrize(
    ("tensors", "role", "name", "none"),
    [
        ({"rstd": RSTD, "Y": np.nan * Y}, "y", "Y", "y=none"),
        ({"rstd": RSTD, "out": np.nan * Y.ravel()[:7]}, "y", "out", "y=none"),
        ({"y": Y, "Rstd": np.nan * RSTD}, "rstd", "Rstd", "rstd=none"),
        ({"y": Y, "invstd": np.nan * RSTD}, "mean", "invstd", "mean=none rstd=none"),
        ({"y": Y, "Scale": X[0]}, "scale", "Scale", "scale=none"),
    ],
)
def test_a_tensor_that_may_be_misnamed_is_refused(tmp_path, tensors, role, name, none):
    save(tmp_path / "t.safetensors", {"x": X} | tensors)
    advice = f"add {role}.name={name} to the case. If not, add {none}"
    expect(2, advice, "check", "layernorm.fwd", "t.safetensors")
    expect(0, f"not used from t.safetensors: {name}", "check", f"layernorm.fwd {none}", "t.safetensors")


def test_a_misnamed_output_is_judged_once_it_is_named(tmp_path):
    save(tmp_path / "t.safetensors", {"x": X, "rstd": RSTD, "Y": np.nan * Y})
    expect(1, "60 of 60", "check", "layernorm.fwd y.name=Y", "t.safetensors")
    expect(2, "y is not given", "check", "layernorm.fwd x=t.safetensors rstd=t.safetensors")


def test_tensors_that_are_plainly_something_else_are_let_be(tmp_path):
    others = {"eps": np.float32([1e-5]), "ids": np.arange(5), "dy": RSTD, "hidden": X}
    save(tmp_path / "t.safetensors", {"x": X, "y": Y} | others)
    expect(0, "t.safetensors: eps ids dy hidden", "check", "layernorm.fwd", "t.safetensors")
    save(tmp_path / "model.safetensors", {"norm": np.ones(12, np.float32), "bias": X[0], "other": RSTD})
    expect(0, "pass", "check", "layernorm.fwd scale=model.safetensors scale.name=norm", "t.safetensors")
    expect(0, "wrote", "ref", "layernorm.fwd", "t.safetensors", "-o", "golden.safetensors")
    np.save("rstd.npy", RSTD)
    np.save("x.npy", X)
    expect(0, "not judged: mean y", "check", "golden.safetensors", "rstd=rstd.npy", "x=x.npy")


def test_ordinary_ways_to_type_a_check(tmp_path):
    save(tmp_path / "t.safetensors", {"x": X, "y": Y}, {"note": "a\0b"})
    np.save("x.npy", X)
    np.save("y.npy", Y)
    expect(0, "y: 60 elements", "check", "layernorm.fwd", "t.safetensors")
    expect(1, "eps=0.5", "check", "t.safetensors", "eps=0.5", "layernorm.fwd")
    expect(0, "y: 60 elements", "check", "layernorm.fwd\xa0x=x.npy\xa0y=y.npy", "--rule", "atol=1,\xa0rtol=0")
    expect(0, "y: 60 elements", "check", "layernorm.fwd x=~/x.npy y=~/y.npy", env={"HOME": str(tmp_path)}, cwd="/")


def test_keys_alone_amend_a_golden_file(tmp_path):
    golden, y = FIXTURES / "golden-1.safetensors", f"y={FIXTURES / 'golden-1-y.npy'}"
    expect(0, "eps=0.01", "check", golden, y)
    expect(1, "eps=0.5", "check", y, golden, "eps=0.5")
    expect(0, "eps=0.5", "ref", golden, "eps=0.5", "-o", "other.safetensors")
    save(tmp_path / "t.safetensors", {"x": X})
    expect(2, "a case starts with one of", "check", "t.safetensors", y)


def test_a_golden_file_of_the_first_release(tmp_path):
    golden = FIXTURES / "golden-1.safetensors"
    tensors, metadata = load(golden)
    expect(0, "eps=0.01", "check", f"layernorm.fwd y='{FIXTURES / 'golden-1-y.npy'}'", golden)
    expect(2, "no output was given", "check", golden)
    expect(0, "wrote", "ref", metadata["ulpian.case"], "-o", "again.safetensors")
    again, _ = load(tmp_path / "again.safetensors")
    assert all(np.array_equal(again[name], tensors[name]) for name in tensors)


def test_ref_then_check(tmp_path):
    case = "contraction eq=bmk,bkn->bmn a=2x3x4 b=2x4x5 alpha=2 beta=0.5 layout=column-major inplace=d:c"
    expect(0, "seed=", "ref", case, "-o", "golden.safetensors")
    g, metadata = load(tmp_path / "golden.safetensors")
    assert sorted(g) == ["a", "b", "c", "ref.d"] and metadata["ulpian.format"] == "1"
    d = (2 * g["a"].astype(float) @ g["b"] + 0.5 * g["c"]).astype(np.float32)
    assert np.array_equal(d, g["ref.d"])

    save(tmp_path / "out.safetensors", {"d": d, "a": g["a"]})
    expect(0, "not used from golden.safetensors: ref.d", "check", "golden.safetensors", "out.safetensors")
    expect(1, "alpha=3", "check", "contraction alpha=3", "out.safetensors", "golden.safetensors")
    save(tmp_path / "out.safetensors", {"d": d, "a": -g["a"]})
    expect(2, "'a' differs between", "check", "golden.safetensors", "out.safetensors")
    assert "seed=" not in expect(
        1, "d: ", "check", "contraction a=out.safetensors", "golden.safetensors", "out.safetensors"
    )


def test_check_repeats_what_debug_found(tmp_path):
    faulty = BUILD / "tests/kernels/faulty.so"
    fault = {"ULPIAN_FAULT": "truncating_store"}
    found = expect(1, "replay:", "debug", "layernorm.fwd x=8x64 dtype=bf16", "--backend", faulty, env=fault)
    line = expect(1, "truncating-store", "check", *tmp_path.glob("*.safetensors")).splitlines()[0]
    assert f"'{line}'" in found


def test_ref_of_given_inputs(tmp_path):
    np.save("x.npy", X)
    expect(0, "scale=none bias=none", "ref", "layernorm.fwd x=x.npy", "-o", "golden.safetensors")
    g, _ = load(tmp_path / "golden.safetensors")
    assert sorted(g) == ["ref.mean", "ref.rstd", "ref.y", "x"]
    assert np.array_equal(g["ref.y"], Y)
    expect(2, "scale has no data", "ref", "layernorm.fwd x=x.npy scale=12", "-o", "golden.safetensors")
    expect(2, "y is an output", "ref", "layernorm.fwd x=x.npy y=x.npy", "-o", "golden.safetensors")


def test_a_failed_ref_leaves_the_old_file(tmp_path):
    (tmp_path / "golden.safetensors").write_text("old")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 8; exec "$@"', "sh", str(BUILD / "ulpian")]
    done = subprocess.run(
        [*limited, "ref", "rmsnorm.fwd x=64x64", "-o", "golden.safetensors"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "cannot write golden.safetensors" in done.stderr
    expect(3, "of memory", "ref", "rmsnorm.fwd x=2^23x2^23", "-o", "golden.safetensors")
    expect(2, "cannot write no/such", "ref", "rmsnorm.fwd x=4", "-o", "no/such")
    expect(2, "-o OUT", "ref", "rmsnorm.fwd x=4")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("golden.safetensors", "old")]
