"""The embeddings of some items, in one matrix, for search by meaning."""

from collections.abc import Iterable, Sequence

import numpy as np

_FLOAT = np.dtype("<f4")


def pack_vector(vector: Sequence[float]) -> bytes:
    return np.asarray(vector, _FLOAT).tobytes()


class VectorTable:
    """Rows are only appended. The owner builds a new table once too many of them are stale."""

    def __init__(self, dims: int) -> None:
        self.dims = dims
        self._matrix = np.zeros((0, dims), _FLOAT)
        self._owners: list[tuple[str, int]] = []

    def __len__(self) -> int:
        return len(self._owners)

    def add(self, subject: str, seq: int, vectors: Iterable[bytes]) -> None:
        """Vectors of another length are from an earlier embedding model, and are left out."""
        for packed in vectors:
            if len(vector := np.frombuffer(packed, _FLOAT)) != self.dims:
                continue
            if (row := len(self._owners)) == len(self._matrix):
                spare = np.zeros((max(16, row // 2), self.dims), _FLOAT)
                self._matrix = np.concatenate([self._matrix, spare])
            self._matrix[row] = vector / (np.linalg.norm(vector) or 1)
            self._owners.append((subject, seq))

    def nearest(self, query: Sequence[float]) -> Iterable[tuple[str, int, float]]:
        """Each row's subject, sequence and cosine similarity, the most similar first."""
        wanted = np.asarray(query, _FLOAT)
        scores = self._matrix[: len(self)] @ (wanted / (np.linalg.norm(wanted) or 1))
        order: list[int] = np.argsort(-scores, kind="stable").tolist()
        return ((*self._owners[row], float(scores[row])) for row in order)
