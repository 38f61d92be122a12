"""Quantise an exported folder's float file with NNCF: FOLDER PHOTOS OUT."""

import shutil
import sys
from pathlib import Path

from quantisers import calibration_pictures, with_nncf

folder, photos, out = map(Path, sys.argv[1:])
out.mkdir(exist_ok=True)
source = shutil.copy(folder / "model.onnx", out)
with_nncf(source, out / "nncf.xml", calibration_pictures(source, photos))
