"""Finding a model's files: in a folder, in Hugging Face's cache, or on the Hub."""

import json
import logging
import threading
from contextlib import suppress
from pathlib import Path

import xxhash

from mngs_core.errors import MngsError, TransientError
from mngs_core.views.learned.presets import DOWNLOADS

# How long the Hub has to answer, where there is a way to go on without it.
PATIENCE_S = 5

# No code and no pickle is ever fetched.
_FILES = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*.safetensors",
)

log = logging.getLogger(__name__)


def current_revision(model: str) -> str:
    """Return a folder's hash, or the commit of the cached copy, downloading one if need be."""
    return _hash(_complete(model, Path(model))) if is_folder(model) else _snapshot(model, None).name


def locate(model: str, revision: str) -> Path:
    """Return the folder that holds exactly this revision."""
    if not is_folder(model):
        return _snapshot(model, revision)
    if current_revision(model) != revision:
        raise MngsError(
            f"the model in {model} has changed since it was indexed with: "
            "put its files back, or run mngs index again"
        )
    return Path(model)


def is_within_reach(model: str, revision: str) -> bool:
    """Whether a model is in Hugging Face's cache, or the Hub offers it within `PATIENCE_S`."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    if _cached(model, revision):
        return True
    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):  # the client passes on those of whichever HTTP library it uses
            url = hf_hub_url(model, "config.json", revision=revision)
            get_hf_file_metadata(url, timeout=PATIENCE_S)
            answered.set()

    # The client's own time-outs do not cover a name server that never answers.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(PATIENCE_S)
    return answered.is_set()


def is_folder(model: str) -> bool:
    return Path(model).is_absolute()


def _cached(model: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(model, "config.json", revision=revision)
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _is_whole(folder) else None


def _snapshot(model: str, revision: str | None) -> Path:
    from huggingface_hub import constants, errors, snapshot_download

    # Behind slow mirrors this is set to years, which overflows the client's wait for a connection.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    try:
        if cached := _cached(model, revision):
            return cached
        about = " ({} MB, {})".format(*DOWNLOADS[model]) if model in DOWNLOADS else ""
        log.warning("fetching %s%s from the Hugging Face Hub, once", model, about)
        folder = snapshot_download(model, revision=revision, allow_patterns=list(_FILES))
    except errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError:
        raise MngsError(
            f"{model}{f' at commit {revision}' if revision else ''} is neither a folder nor a "
            "model that the Hugging Face Hub offers you: check the name, and set HF_TOKEN if it "
            "is private or gated"
        ) from None
    except Exception as error:  # the client passes on those of whichever HTTP library it uses
        raise TransientError(
            f"the model {model} is not on this machine and could not be downloaded "
            f"({type(error).__name__}): check its name; or, with a connection, "
            f"run hf download {model}"
            f"{f' --revision {revision}' if revision else ''} and bring its cache (HF_HOME) here"
        ) from None
    return _complete(model, Path(folder))


def _complete(model: str, folder: Path) -> Path:
    if not folder.is_dir():
        raise MngsError(f"the model's folder {model} does not exist")
    if lacking := _lacking(folder):
        raise MngsError(f"{model} is not an image model that can be used: it has no {lacking}")
    return folder


def _is_whole(folder: Path) -> bool:
    """Another program may have fetched only the files that it needed."""
    reads_text = b'"text_config"' in (folder / "config.json").read_bytes()
    return not _lacking(folder) and (not reads_text or (folder / "tokenizer.json").is_file())


def _lacking(folder: Path) -> str | None:
    if not (folder / "config.json").is_file():
        return "config.json"
    shards = folder / "model.safetensors.index.json"
    weights = ["model.safetensors"]
    if shards.is_file():
        weights = sorted(set(json.loads(shards.read_bytes())["weight_map"].values()))
    for name in weights:
        if not (folder / name).is_file():
            return f"{name} (other formats of weights can run code, and are not read)"
    of_timm = b'"pretrained_cfg"' in (folder / "config.json").read_bytes()
    return (
        None
        if of_timm or any(folder.glob("*processor_config.json"))
        else "preprocessor_config.json"
    )


def _hash(folder: Path) -> str:
    digest = xxhash.xxh3_128()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        digest.update(path.name.encode())
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
