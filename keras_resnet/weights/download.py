"""Fetching a checkpoint once, checking it, and finding it again offline."""

import hashlib
from pathlib import Path

from keras_resnet.environment import set_library_defaults
from keras_resnet.errors import KerasResNetError
from keras_resnet.files import cache_folder
from keras_resnet.weights.checkpoints import FILE, Checkpoint


def fetch(checkpoint: Checkpoint) -> Path:
    """The checkpoint's file: one put in our cache by hand, or else the one in the Hugging Face cache."""
    by_hand = cache_folder() / "weights" / f"{checkpoint.name}.safetensors"
    path = by_hand if by_hand.is_file() else _from_hub(checkpoint, by_hand)
    if checkpoint.sha256:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != checkpoint.sha256:
            raise KerasResNetError(
                f"{path.resolve()} is damaged or is not {checkpoint.name}: its SHA-256 is {digest}, "
                f"not {checkpoint.sha256}; delete it and try again"
            )
    return path


def _from_hub(checkpoint: Checkpoint, by_hand: Path) -> Path:
    set_library_defaults()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(checkpoint.repository, FILE, revision=checkpoint.revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(checkpoint.repository, FILE, revision=checkpoint.revision))
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise KerasResNetError(
            f"could not download {checkpoint.name} ({type(error).__name__}); "
            f"fetch {checkpoint.url} and save it as {by_hand}"
        ) from error
