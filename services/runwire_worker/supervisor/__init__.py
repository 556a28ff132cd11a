"""The parent of a worker's graph processes. It imports little, so that it stays small."""
