"""Fetching a checkpoint once, checking it, and finding it again offline."""

import hashlib
from pathlib import Path

from keras_resnet.environment import set_library_defaults
from keras_resnet.errors import KerasResNetError
from keras_resnet.files import cache_folder
from keras_resnet.weights.checkpoints import FILE, Download


def fetch(download: Download) -> Path:
    """The file: one put in our cache by hand, or else the one in the Hugging Face cache."""
    by_hand = cache_folder() / "weights" / f"{download.name}.safetensors"
    path = by_hand if by_hand.is_file() else _from_hub(download, by_hand)
    if download.sha256:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != download.sha256:
            raise KerasResNetError(
                f"{path.resolve()} is damaged or is not {download.name}: its SHA-256 is {digest}, "
                f"not {download.sha256}; delete it and try again"
            )
    return path


def _from_hub(download: Download, by_hand: Path) -> Path:
    set_library_defaults()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(download.repository, FILE, revision=download.revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(download.repository, FILE, revision=download.revision))
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise KerasResNetError(
            f"could not download {download.name} ({type(error).__name__}); "
            f"fetch {download.url} and save it as {by_hand}"
        ) from error
