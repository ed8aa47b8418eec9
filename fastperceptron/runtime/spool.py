"""Temporary storage on disk. The file has no name, so it goes away however the process ends."""

import pickle
import tempfile
import threading
import weakref
from typing import Any


class Spool:
    """A list whose items live in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="fastperceptron-")  # noqa: SIM115
        self._starts: list[int] = []
        self._end = 0
        self.largest = 1  # bytes
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._starts)

    def append(self, item: Any) -> None:
        with self._lock:
            self._file.seek(self._end)
            try:
                pickle.dump(item, self._file, protocol=5)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"cannot write a temporary file in {tempfile.gettempdir()}: {error}. "
                    "Set TMPDIR to a disk with room for the decoded data"
                ) from error
            self._starts.append(self._end)
            self._end = self._file.tell()
            self.largest = max(self.largest, self._end - self._starts[-1])

    def __getitem__(self, position: int) -> Any:
        with self._lock:
            self._file.seek(self._starts[position])
            return pickle.load(self._file)
