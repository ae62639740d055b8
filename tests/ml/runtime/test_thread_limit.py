import json
import os
import subprocess
import sys

import pytest

from tests.factories.common import ROOT

SCRIPT = """
import json, cv2
from ml.networks.ocr import TextReader
engine = TextReader()._engine
sessions = [stage.session.session for stage in (engine.text_det, engine.text_rec)]
print(json.dumps([cv2.getNumThreads(), *(session.get_session_options().intra_op_num_threads for session in sessions)]))
"""


@pytest.mark.slow
def test_omp_num_threads_limits_opencv_and_onnx_runtime():
    environment = {name: value for name, value in os.environ.items() if name != "OPENCV_FOR_THREADS_NUM"}
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], env=environment | {"OMP_NUM_THREADS": "1"}, cwd=ROOT
    )
    assert json.loads(output) == [1, 1, 1]
