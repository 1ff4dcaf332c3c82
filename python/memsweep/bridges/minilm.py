"""The sentence encoder all-MiniLM-L6-v2, on ONNX Runtime. Run as a module, it downloads it."""

import hashlib
import os
from pathlib import Path
from typing import Any

# The ONNX export of sentence-transformers/all-MiniLM-L6-v2, at full precision.
_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_SHA256 = {
    "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
# A variable and not an option, since the installer must see it too.
_FOLDER_VARIABLE = "MINILM_DIR"

# The model's 256 tokens, less [CLS] and [SEP].
_WINDOW = 254
# So that a sentence at the edge of one window is whole in the next.
_OVERLAP = 32


class Encoder:
    def __init__(self) -> None:
        # It reads this as it loads, and would otherwise report to its maker.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        import tokenizers

        tokenizers.set_max_threads(1)
        self._tokenizer = tokenizers.Tokenizer.from_str(_read("tokenizer.json").decode()).compile()
        # Histories already run side by side, each in its own process.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(
            _read("onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, text: str) -> list[Any]:
        """A unit vector for each window of the text. Even an empty text has one."""
        # The tokenizer's file would cut and pad every text to 128 tokens.
        first, *tokens, last = self._tokenizer.encode(text, padding=None, truncation=None).ids
        # The last window is full too, since a scrap of a few words can match by chance.
        final = max(len(tokens) - _WINDOW, 0)
        starts = [*range(0, final, _WINDOW - _OVERLAP), final]
        return [self._vector([first, *tokens[start : start + _WINDOW], last]) for start in starts]

    def _vector(self, tokens: list[int]) -> Any:
        """One window a call: a batch's padding would change the last bits, and so break ties."""
        import numpy

        ids = numpy.array([tokens], dtype=numpy.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        mean = self._model.run(["last_hidden_state"], inputs)[0][0].mean(axis=0)
        return mean / numpy.linalg.norm(mean)


def _read(name: str) -> bytes:
    """One of the model's files, once it is seen to be the pinned one."""
    file = _locate(name)
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != _SHA256[name]:
        raise RuntimeError(f"{file} differs from {name} of {_REPOSITORY} at {_REVISION[:7]}")
    return content


def _locate(name: str) -> Path:
    if folder := os.environ.get(_FOLDER_VARIABLE):
        file = Path(folder, name)
        if not (file.is_absolute() and file.is_file()):
            raise RuntimeError(
                f"{_FOLDER_VARIABLE} must be the absolute path of a folder with {name}"
                f" of {_REPOSITORY}"
            )
        return file
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(_REPOSITORY, name, revision=_REVISION), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(_REPOSITORY, name, revision=_REVISION))
    except Exception as error:
        raise RuntimeError(
            f"cannot download {name} of {_REPOSITORY}, and {_FOLDER_VARIABLE} names no copy:"
            f" {error}"
        ) from None


if __name__ == "__main__":
    Encoder()
