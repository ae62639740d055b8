"""Checkpoints from which an interrupted training run resumes."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch


class Checkpoint:
    """A file with the state of `components` (modules, optimizers and schedulers), next to `output_path`.

    Its name includes a hash of `run_key`, so only a run with the same key resumes from it.
    """

    def __init__(self, output_path: Path, run_key: object, components: Sequence[Any]) -> None:
        self._path, self._components = (
            output_path.with_suffix(f".{zlib.crc32(repr(run_key).encode()):08x}.checkpoint"),
            components,
        )

    def restore_state(self) -> None:
        """Load each component's state, if the checkpoint exists."""
        if self._path.exists():
            for component, state in zip(
                self._components, torch.load(self._path, "cpu", weights_only=True), strict=True
            ):
                component.load_state_dict(state)

    def save(self) -> None:
        """Write each component's state atomically."""
        temporary_path = self._path.with_suffix(".partial")
        torch.save([component.state_dict() for component in self._components], temporary_path)
        temporary_path.replace(self._path)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
