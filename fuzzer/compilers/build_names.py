"""`--iree` takes a release, or the folder of a local build."""

import os


def names_a_folder(name: str) -> bool:
    return os.sep in name or os.path.isdir(name)
