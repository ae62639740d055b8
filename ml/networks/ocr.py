"""Text detection and recognition (OCR), with the models bundled in RapidOCR's wheel."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import groupby
from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from rapidocr import RapidOCR
from rapidocr.ch_ppocr_det import TextDetOutput
from rapidocr.ch_ppocr_rec import TextRecOutput
from rapidocr.utils.output import RapidOCROutput

from ml.arrays import ImageArray
from ml.geometry import Box, get_image_box
from ml.process_setup import get_thread_limit

LINE_HEIGHT_PX = 48  # the height at which a line is read
_DETECTION_SIZE_PX = 736  # RapidOCR's default for the longer side
_DEFAULT_BOX_THRESHOLD = 0.5  # RapidOCR's default; always passed, as the engine retains the previous call's value
# The characters of a number, each followed by those that are mistaken for it.
_NUMERIC_CHARACTER_GROUPS = ("0OoD", "1lI", *"23456789", ".,", "-\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}")


@dataclass(frozen=True)
class OcrResult:
    """A recognized line: its text, box in pixels and confidence from 0 to 1."""

    text: str
    box: Box
    score: float


class TextReader:
    """An OCR engine for upright RGB images."""

    def __init__(self) -> None:
        self.version = f"rapidocr@{version('rapidocr')}"
        self._engine = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.use_cls": False,  # callers pass upright images
                "Det.limit_type": "max",  # the default upscales the shorter side to 736 px
                "EngineConfig.onnxruntime.intra_op_num_threads": get_thread_limit() or -1,
                "Rec.rec_img_shape": [3, LINE_HEIGHT_PX, 2 * LINE_HEIGHT_PX],  # lines are padded to at least this width
            }
        )
        for stage in (self._engine._load_det_model(), self._engine._load_rec_model()):
            stage.session.session = _disable_thread_spinning(stage.session.session)

    def read(self, image: ImageArray) -> list[OcrResult]:
        """Detect and recognize every line of text in `image`."""
        self._set_detection_size(_DETECTION_SIZE_PX)
        output = self._engine(
            np.ascontiguousarray(image[..., ::-1]), use_det=True, use_rec=True, box_thresh=_DEFAULT_BOX_THRESHOLD
        )
        if not isinstance(output, RapidOCROutput) or output.boxes is None or not output.txts or not output.scores:
            return []
        return [
            OcrResult(text, _corners_to_box(corners), score)
            for text, corners, score in zip(output.txts, output.boxes, output.scores, strict=True)
        ]

    def detect_lines(
        self, image: ImageArray, min_score: float = _DEFAULT_BOX_THRESHOLD, max_size_px: int = _DETECTION_SIZE_PX
    ) -> list[Box]:
        """Detect lines of text. An image whose longer side exceeds `max_size_px` is downscaled to it first."""
        self._set_detection_size(max_size_px)
        output = self._engine(np.ascontiguousarray(image[..., ::-1]), use_det=True, use_rec=False, box_thresh=min_score)
        return (
            list(map(_corners_to_box, output.boxes))
            if isinstance(output, TextDetOutput) and output.boxes is not None
            else []
        )

    def read_line(self, image: ImageArray) -> OcrResult:
        """Recognize `image` as one tightly cropped line. The text is empty if nothing is recognized."""
        output = self._engine(np.ascontiguousarray(image[..., ::-1]), use_det=False, use_rec=True)
        if not isinstance(output, TextRecOutput) or not output.txts:
            return OcrResult("", get_image_box(image), 0)
        return OcrResult(output.txts[0], get_image_box(image), output.scores[0])

    def read_number(self, image: ImageArray) -> OcrResult:
        """Recognize `image` as one line, restricted to numeric characters.

        Unrestricted decoding often reads a blurred numeral as a Chinese character.
        """
        recognizer: Any = self._engine.text_rec
        line = recognizer.resize_norm_img(image[..., ::-1], max(image.shape[1] / len(image), 1.5))
        probabilities = recognizer.session(line[None].astype(np.float32))[0]
        character_indices = recognizer.postprocess_op.dict
        merged = [
            probabilities[
                :, [character_indices[character] for character in group if character in character_indices]
            ].sum(axis=1)
            for group in _NUMERIC_CHARACTER_GROUPS
        ]
        steps = np.column_stack([*merged, probabilities[:, 0] + probabilities[:, character_indices[" "]]])
        runs = [
            (group_index, list(run))
            for group_index, run in groupby(steps, np.argmax)
            if group_index < len(_NUMERIC_CHARACTER_GROUPS)
        ]
        score = float(np.mean([np.max(run) for _, run in runs])) if runs else 0
        return OcrResult(
            "".join(_NUMERIC_CHARACTER_GROUPS[group_index][0] for group_index, _ in runs), get_image_box(image), score
        )

    def _set_detection_size(self, max_size_px: int) -> None:
        detector: Any = self._engine.text_det
        detector.limit_side_len = max_size_px


@cache
def get_shared_text_reader() -> TextReader:
    """Return the process-wide TextReader, creating it on first use."""
    return TextReader()


def _disable_thread_spinning(session: InferenceSession) -> InferenceSession:
    """Return a copy of `session` whose threads sleep between runs. Spinning threads halve PyTorch's speed."""
    options = session.get_session_options()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return InferenceSession(session._model_path, options, session.get_providers())


def _corners_to_box(corners: np.ndarray) -> Box:
    return Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())
