import zipfile

import numpy as np
import pytest
from cases import FOLDER

import kerasimport
from kerasimport.data.arrays import read_member, read_npy
from kerasimport.errors import BadFileError


@pytest.mark.parametrize(("old", "new"), [(b"'<f8'", b"',8f'"), (b"'descr'", b"1234567")])
def test_a_damaged_header_blames_the_file(old, new, tmp_path):
    single, archive = tmp_path / "x.npy", tmp_path / "x.npz"
    np.save(single, np.zeros(2))
    single.write_bytes(single.read_bytes().replace(old, new))
    with zipfile.ZipFile(archive, "w") as packed:
        packed.write(single, "input_0.npy")
    with pytest.raises(BadFileError, match=r"x\.npy"):
        read_npy(single)
    with pytest.raises(BadFileError, match=r"x\.npz"):
        read_member(archive, "input_0")
    with pytest.raises(BadFileError, match=r"x\.npz"):
        kerasimport.verify(kerasimport.load(FOLDER / "k215_digits" / "model.h5"), archive)
