"""The page of `inspect`."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from keras_resnet.data.decoding import Source, decode
from keras_resnet.data.findings import Findings
from keras_resnet.files import StrPath, write_text
from keras_resnet.reports.pages import generator, picture_url, render

SIDE, MOST_PICTURES, MOST_SETS, MOST_OF_A_SET = 160, 60, 12, 8


def write_data_page(path: StrPath, findings: Findings, pictures: Mapping[str, tuple[Source, str]]) -> None:
    """`pictures` has each one's source and label, by name."""

    @cache
    def thumbnail(name: str) -> str:
        return picture_url(np.asarray(decode(pictures[name][0], SIDE)), SIDE)

    shown = {"most_pictures": MOST_PICTURES, "most_sets": MOST_SETS, "most_of_a_set": MOST_OF_A_SET}
    values = {
        "found": findings,
        "thumbnail": thumbnail,
        "pictures": pictures,
        "generator": generator("inspect"),
    }
    write_text(path, render("data_page.html", **values, **shown))
