"""The binding declares exactly what allot.h does."""

import ctypes
import importlib
import re

import pytest

from support.node import REPOSITORY

HEADER = re.sub(r"/\*.*?\*/", "", (REPOSITORY / "include/allot.h").read_text(), flags=re.DOTALL)


@pytest.fixture
def native(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "python")
    return importlib.import_module("allot._native")


def ctype(native, spelling):
    words = re.sub(r"\bconst\b", "", spelling).replace("*", " * ").split()
    base, stars = " ".join(word for word in words if word != "*"), words.count("*")
    if base == "char" or base.startswith("allot_"):
        result, stars = ctypes.c_char_p if base == "char" else ctypes.c_void_p, stars - 1
    elif base.startswith("enum "):
        result = ctypes.c_int
    else:
        result = {
            "void": None,
            "bool": ctypes.c_bool,
            "int": ctypes.c_int,
            "unsigned": ctypes.c_uint,
            "size_t": ctypes.c_size_t,
            "int64_t": ctypes.c_int64,
            "struct allot_memory": native.MemoryStruct,
            "struct allot_usage": native.UsageStruct,
        }[base]
    return ctypes.POINTER(result) if stars else result


def declared(native, text, separator):
    parts = (re.fullmatch(r"(.*\W)(\w+)", part.strip(), re.DOTALL) for part in text.split(separator))
    return [(part[2], ctype(native, part[1])) for part in parts if part]


def test_every_function(native):
    functions = re.findall(r"^(\w[\w *]*?)(allot_\w+)\(([^)]*)\);", HEADER, re.MULTILINE)
    assert len(functions) == len(re.findall(r"\ballot_\w+\(", HEADER))
    expected = {
        name: (ctype(native, result), *(kind for _, kind in declared(native, parameters, ",")))
        for result, name, parameters in functions
    }
    assert expected == native.SIGNATURES


def test_every_enumerator(native):
    found = re.findall(r"ALLOT_(\w+) = (\d+)(?: << (\d+))?,", HEADER)
    enums = native.Code, native.Text, native.Verdict, native.Figure
    bound = {member.name: member.value for enum in enums for member in enum} | {"PROBE": native.PROBE}
    assert bound == {name: int(value) << int(shift or 0) for name, value, shift in found}


def test_every_failure_has_an_exception_of_its_own(native):
    assert set(native.EXCEPTIONS) == set(native.Code) - {native.Code.OK, native.Code.E_INTERRUPTED}
    assert len(set(native.EXCEPTIONS.values())) == len(native.EXCEPTIONS)


def test_every_struct(native):
    for name, fields in re.findall(r"struct allot_(\w+) \{(.*?)\}", HEADER, re.DOTALL):
        assert list(getattr(native, f"{name.title()}Struct")._fields_) == declared(native, fields, ";")
