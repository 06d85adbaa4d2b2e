import io
import re
import tracemalloc

import numpy as np
import pytest

from poet_coupling.case import load_case
from poet_coupling.errors import InputError

VALUES = [0.5, 1, 1.5, 2, 2.5, 3]
COLUMN = ("[3, 2]", "[6]", "[0.3, 0.1]", "[6.0]")


def diffusion(case):
    return case.by_axis("transport.diffusion")[0].read(range(case.grid.count)).tolist()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "0.5,1,1.5\n2,2.5,3",
        "\ufeff0.5,1,1.5\r\n2,2.5,3\r\n",
        "0.5\t1\t1.5\n2\t2.5\t3\n",
        "0,5\t1\t1,5\n2\t2,5\t3\n",
        "0,5;1;1,5\n2;2,500;3\n",
        "  0.5   1  1.5\n 2  2.5 3E+00\n",
        '"0,5","1","1,5"\n"2","2,5","3"\n',
        "sep=;\nDiffusion, 2024;;\n;;\n0.5;1;1.5;\n\n2;2.5;3;\n;;\n",
        ",,,\n,0.5, 1, 1.5\n,2, 2.5, 3 # top row\n# the end\n",
        "5D-1 1 15d\N{MINUS SIGN}1\n2 2.5 3",
        "ncols 3\nNROWS 2\nxllcorner 0\nyllcorner 0\ncellsize 1\nNODATA_value -9999\n2 2.5 3\n0.5 1 1.5\n",
        "north: 2\nsouth: 0\neast: 3\nwest: 0\nrows: 2\ncols: 3\n2 2.5 3\n0.5 1 1.5\n",
        "D in m²/s\n0.5,1,1.5\n2,2.5,3\n".encode("cp1252"),
    ],
)
def test_text_as_spreadsheets_save_it(load_array, content):
    assert diffusion(load_array(content)) == VALUES


def test_a_raster_keeps_its_usual_suffix_and_cannot_hold_layers(load_array):
    header = "ncols 3\nnrows 2\nxllcorner 0\n"
    assert diffusion(load_array(header + "2 2.5 3\n0.5 1 1.5\n", name="d.ASC")) == VALUES
    with pytest.raises(InputError, match="no layers"):
        load_array(header + "1 2 3\n" * 4, "[3, 2]", "[3, 2, 2]", "[0.3, 0.1]", "[1, 1, 1]")


def test_a_rasters_cell_without_data_is_refused(load_array):
    with pytest.raises(InputError, match="line 5 has a cell marked as having no data"):
        load_array("nrows 2\nxllcenter 0\nNODATA_value 9999\n2 2.5 3\n0.5 9999 1.5\n")


@pytest.mark.parametrize(
    "content", ["0.5,1,1.5,2,2.5,3", "D\n0.5\n1\n1.5\n2\n2.5\n3\n", "0,5;\n1;\n1,5;\n2;\n2,5;\n3;"]
)
def test_one_axis_takes_a_row_or_a_column(load_array, content):
    assert diffusion(load_array(content, *COLUMN)) == VALUES


def test_a_gap_at_the_top_of_a_column_is_named(load_array):
    with pytest.raises(InputError, match="only 5 values; line 2: value 1 is 'n/a'"):
        load_array("D\nn/a\n1\n1.5\n2\n2.5\n3\n", *COLUMN)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, lambda array: array.astype(">f4")])
def test_npy_gives_the_same_case_as_text(load_array, form):
    binary = load_array(npy(form(np.reshape(VALUES, (2, 3)))), name="d.npy")
    assert diffusion(binary) == VALUES
    assert binary.fingerprint() == load_array("0.5,1,1.5\n2,2.5,3").fingerprint()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2\n3,4\n5,6", "line 1 has 2 numbers. Give 2 rows of 3 numbers (x runs along a row)"),
        ("1,2,3\n4,,6", "line 2: value 2 is empty"),
        ("1,2,3\n4,5,", "line 2 has 2 numbers"),
        ("1,2,3\n4,n/a,6", "line 2: value 2 is 'n/a', not a number"),
        ("1,2,3\n#N/A,5,6", "line 2: value 1 is '#N/A'"),
        ("1,2,3", "hold only 3 values"),
        ("1,,3\n4,5,6", "line 1: value 2 is empty"),
        (
            "1,x,3\n4,5,6",
            "line 1: value 2 is 'x', not a number",
        ),
        ("0,1,2\n1,2,3\n4,5,6", "line 3 is one row too many"),
        ("1,5,2,5,3,5\n4,5,5,5,6,5", "with decimal points if commas part them"),
        ("1,234\t2\t3\n4\t5\t6", "line 1: it is unclear whether commas mark decimals or thousands"),
        ("1.234;2;3\n4;5,5;6", "line 2: it is unclear"),
        ("1,2,3\n4,-5,6", "it holds -5 at ix = 1, iy = 1. Give numbers from 0"),
        ("1,2,nan\n4,5,6", "it holds nan at ix = 2, iy = 0"),
        ("", "hold only 0 values"),
        ("1,2,3\n4,5,6".encode("utf-16"), "UTF-16"),
        pytest.param("1,2,3\n" * 200_000, "far too many for 6 cells", id="huge"),
    ],
)
def test_faults_in_text(load_array, content, message):
    with pytest.raises(
        InputError, match=rf"case\.toml: transport\.diffusion: .*d\.csv: .*{re.escape(message)}"
    ):
        load_array(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.ones((3, 2))), "its shape is (3, 2). Save it with the shape (y, x) = (2, 3)"),
        (npy(np.ones((2, 3)))[:-8], "no whole array"),
        (npy(np.ones((2, 3)))[:30], "no whole array"),
        (npy(np.ones((2, 3), object)), "no whole array"),
        (npy(np.ones((2, 3), complex)), "type complex128"),
        (b"", "no whole array"),
    ],
    ids=["transposed", "cut data", "cut header", "objects", "complex", "empty"],
)
def test_faults_in_npy(load_array, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_array(content, name="d.npy")


def test_zones_must_be_whole(load_array):
    with pytest.raises(
        InputError, match=r"grid\.zones: .* it holds 2\.5 at ix = 1, iy = 0\. Give whole numbers"
    ):
        load_array("1,2.5,3\n4,5,6", "zones = 1", 'zones = "d.csv"')


@pytest.mark.parametrize("name", ["zones.csv", "zones.npy"])
def test_reading_a_part_never_holds_the_whole(write, name):
    zones = np.arange(600_000).reshape(1200, 500) // 1000
    path = write("[3, 2]", "[500, 1200]", "zones = 1", f'zones = "{name}"')
    np.save(path.with_name("zones.npy"), zones)
    path.with_name("zones.csv").write_text("\n".join(f"{row[0]}," * 500 for row in zones))
    case = load_case(path)
    tracemalloc.start()
    part = case.arrays["grid.zones"].read(range(590_000, 600_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(part, zones.ravel()[590_000:])
    assert peak < zones.nbytes / 2
