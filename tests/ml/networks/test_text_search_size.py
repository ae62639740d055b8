from unittest.mock import Mock

import numpy as np
import pytest

from ml.networks.ocr import TextReader
from ml.privacy.detection import detect_private_regions


@pytest.mark.models
def test_privacy_detection_size_does_not_affect_later_calls():
    reader, image = TextReader(), np.full((1536, 2048, 3), 200, np.uint8)
    session = reader._engine.text_det.session = Mock(wraps=reader._engine.text_det.session)
    detect_private_regions(image, Mock(**{"detect_boxes.return_value": []}), reader)
    reader.read(image)
    reader.detect_lines(image)
    assert [call.args[0].shape[2:] for call in session.call_args_list] == [(768, 1024), (544, 736), (544, 736)]
