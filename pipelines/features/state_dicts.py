"""Reading a PyTorch state dictionary as arrays, without PyTorch and without running its code."""

import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.pipelines.support.errors import InputError

MOST_BYTES = 2**30  # the makers' widest network has a quarter of this
STORAGES = {
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "DoubleStorage": "<f8",
    "LongStorage": "<i8",
}


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """The tensors of a file that `torch.save` wrote, on whichever device they were."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise ValueError(f"it unpacks to more than {MOST_BYTES >> 20} MB")
            tensors = _TensorsOnly(archive).load()
        if not all(isinstance(value, np.ndarray) for value in tensors.values()):
            raise ValueError("it holds other things than named tensors")
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{path} is damaged, or is no plain PyTorch checkpoint: {error}") from None
    return dict(tensors)


class _TensorsOnly(pickle.Unpickler):
    """A pickle can call only what `find_class` hands it, and this hands it nothing harmful."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._folder = archive, archive.namelist()[0].partition("/")[0]
        super().__init__(io.BytesIO(archive.read(f"{self._folder}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return _tensor
        if module == "torch" and name in STORAGES:
            return STORAGES[name]
        raise pickle.UnpicklingError(f"it holds code ({module}.{name}), which is never run")

    def persistent_load(self, storage: tuple) -> np.ndarray:
        _, dtype, key, _device, _count = storage
        return np.frombuffer(self._archive.read(f"{self._folder}/data/{key}"), dtype)


def _tensor(storage: np.ndarray, offset: int, shape: tuple, strides: tuple, *_: Any) -> np.ndarray:
    size = storage.itemsize
    # Unlike `as_strided`, this refuses a view that reaches outside its storage.
    view = np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])
    if view.size > storage.size:
        raise ValueError("a tensor is larger than its storage")
    return view
