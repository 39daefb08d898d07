"""Truncated, inconsistent and absurd tensor files are refused with status 2, and the cause."""

import io
import os
import struct
import zipfile

import numpy as np
import pytest
from tensor_files import draw, expect, pack, save


def saved(array, writer=np.save):
    buffer = io.BytesIO()
    writer(buffer, array)
    return buffer.getvalue()


def npy(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()


def shaped(shape):
    return npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}")


def entry(shape=(2,), places=(0, 8), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": places}


GOOD = saved(draw(2, 3))
BAD_NPY = {
    "it is empty": b"",
    "does not start like one": b"1,2,3\n",
    "zip archive": saved(draw(2), np.savez),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "ends inside its header": GOOD[:40],
    "need 24 bytes of data, and it has 23": GOOD[:-1],
    "more than one array": GOOD + GOOD,
    "version 9": GOOD[:6] + b"\x09" + GOOD[7:],
    "claims a header of 4294967295 bytes": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "damaged header": shaped("(-1, 2)"),
    "expected a dictionary": npy("{'descr': '<f4', 'shape': ()}"),
    "is truncated": shaped((1 << 20, 1 << 20)),
    "overflows": shaped((0, 1 << 40, 1 << 40)),
    "rank 17": saved(np.zeros((1,) * 17)),
    "'<i4'": saved(np.zeros(2, "<i4")),
    "'<c8'": saved(np.zeros(2, "<c8")),
    "'|O'": saved(np.array([None])),
    "a record": saved(np.zeros(2, "f4,f4")),
}
EIGHT = bytes(8)
BAD_SAFETENSORS = {
    "it is empty": b"",
    "it is a .npy file": GOOD,
    "claims a header": b"\xff" * 8 + b"{}",
    "ends inside its header": pack({"x": entry()}, EIGHT)[:20],
    "is truncated": pack({"x": entry()}, EIGHT[:7]),
    "is too long": pack({"x": entry()}, EIGHT * 2),
    "damaged header": pack(b'{"x": ' + b"[" * 100000),
    "more than 500000 values": pack(b'{"x": [' + b"{}," * 250000),
    "duplicate": pack(b'{"x": 1, "x": 2}'),
    "needs a dtype": pack({"x": 3}),
    "a shape of sizes": pack({"x": entry(shape=[-2])}, EIGHT),
    "rising data_offsets": pack({"x": entry(places=[8, 0])}, EIGHT),
    "overlaps another": pack({"x": entry(), "y": entry()}, EIGHT),
    "after a gap": pack({"x": entry(places=[8, 16])}, EIGHT * 2),
    "do not fit its 8 bytes": pack({"x": entry(shape=[(1 << 62) + 2])}, EIGHT),
    "rank 17": pack({"x": entry(shape=[2] + [1] * 16)}, EIGHT),
    "F8_E4M3": pack({"x": entry(shape=[8], dtype="F8_E4M3")}, EIGHT),
    "of format '2'": pack({"__metadata__": {"ulpian.case": "rmsnorm.fwd x=2", "ulpian.format": "2"}}),
    "comes from a file": pack({"__metadata__": {"ulpian.case": "rmsnorm.fwd x=x.npy", "ulpian.format": "1"}}),
    "has a zero byte": pack({"__metadata__": {"ulpian.case": "rmsnorm.fwd x=2\0 eps=1", "ulpian.format": "1"}}),
    "'x' needs a dtype": pack({"x": entry(dtype="F32\0")}, EIGHT),
}


def zipped(members, method=zipfile.ZIP_STORED, claimed_size=None):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
            archive.getinfo(name).file_size = claimed_size or len(data)
    return buffer.getvalue()


NPZ = zipped({"x.npy": GOOD})
BAD_NPZ = {
    "it is empty": b"",
    "it is a .npy file": GOOD,
    "no list of members": NPZ[:-30],
    "checksum is wrong": NPZ.replace(GOOD, GOOD[:-1] + bytes([GOOD[-1] ^ 1])),
    "without .npy files": zipped({"model/data.pkl": b"."}),
    "holds 'x' twice": zipped({"x.npy": GOOD, "x.NPY": GOOD}),
    "unzip it first": zipped({"x.npy": GOOD}, zipfile.ZIP_BZIP2),
    "claims more bytes": zipped({"x.npy": GOOD}, zipfile.ZIP_DEFLATED, 1 << 50),
    "'x' in t.npz is truncated: its shape": zipped({"x.npy": GOOD[:-1]}),
    "'x' in t.npz has the type '|O'": zipped({"x.npy": BAD_NPY["'|O'"]}),
}


@pytest.mark.parametrize("words", BAD_NPY)
def test_bad_npy(tmp_path, words):
    (tmp_path / "x.npy").write_bytes(BAD_NPY[words])
    expect(2, words, "check", "rmsnorm.fwd x=x.npy y=x.npy", cwd=tmp_path)


@pytest.mark.parametrize("words", BAD_SAFETENSORS)
def test_bad_safetensors(tmp_path, words):
    (tmp_path / "t.safetensors").write_bytes(BAD_SAFETENSORS[words])
    expect(2, words, "check", "rmsnorm.fwd", "t.safetensors", cwd=tmp_path)


@pytest.mark.parametrize("words", BAD_NPZ)
def test_bad_npz(tmp_path, words):
    (tmp_path / "t.npz").write_bytes(BAD_NPZ[words])
    expect(2, words, "check", "rmsnorm.fwd", "t.npz", cwd=tmp_path)


def test_paths_that_are_no_files(tmp_path):
    os.mkfifo(tmp_path / "pipe.npy")
    expect(2, "pipe.npy is not a regular file", "check", "rmsnorm.fwd x=pipe.npy", cwd=tmp_path)
    expect(2, "cannot open missing.safetensors", "check", "missing.safetensors", cwd=tmp_path)


def test_files_that_disagree_with_the_case(tmp_path):
    save(tmp_path / "t.safetensors", {"x": draw(2, 3), "z": draw(2, 3), "y": draw(3, 2), "\x1b[2J": draw(2, 3)})
    expect(2, "x has shape 3x2 in the case, but 2x3", "check", "rmsnorm.fwd x=3x2", "t.safetensors", cwd=tmp_path)
    expect(2, "x is f64 in the case, but f32", "check", "rmsnorm.fwd dtype=f64", "t.safetensors", cwd=tmp_path)
    expect(2, "y has shape 3x2", "check", "rmsnorm.fwd", "t.safetensors", cwd=tmp_path)
    expect(2, "no file records a case", "check", "t.safetensors", cwd=tmp_path)
    expect(1, "y ?[2J", "check", "rmsnorm.fwd y.name=z", "t.safetensors", cwd=tmp_path)
    expect(2, "y ?[2J", "check", "rmsnorm.bwd", "t.safetensors", cwd=tmp_path)
