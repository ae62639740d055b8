"""Command line of the speed benchmark."""

import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import speed
from benchmarks.speed.flood import compare_speed_with_baseline
from benchmarks.speed.inputs import InputFile, load_inputs
from benchmarks.speed.interfaces import get_repeat_count, open_web_timer, time_cli
from benchmarks.timing import get_peak_memory_gb
from ml.recording_measurement import is_video
from ml.training.labels import read_labels
from tests.harness.server import Server, find_free_port, wait_until
from tests.harness.services import is_listening


def time_interfaces(inputs: list[InputFile]) -> None:
    """Print the restart time, each input's duration through the CLI, API and browser, and the worker's peak memory."""
    cli_timings = [time_cli(input_file) for input_file in inputs]
    with TemporaryDirectory() as directory:
        server = Server(Path(directory), port := find_free_port())
        server.interrupt()
        start_time = time.perf_counter()
        server.start()
        try:
            wait_until(lambda: is_listening(port))
            server.sign_in().get("").raise_for_status()
            print(f"A second start: signed in after {time.perf_counter() - start_time:.1f} s,", end=" ")
            worker = server.wait_for_worker()
            print(f"the worker ready after {time.perf_counter() - start_time:.1f} s")
            print(f"{'seconds':<22}{'':<9}measure    cold peak GB     API browser   added")
            with open_web_timer(server) as timer:
                for input_file, (status, *cli_figures) in zip(inputs, cli_timings, strict=True):
                    api_seconds = median(timer.time_api(input_file) for _ in range(get_repeat_count(input_file)))
                    browser_seconds = np.median(
                        [timer.time_browser(input_file) for _ in range(get_repeat_count(input_file))], axis=0
                    )
                    print(
                        f"{input_file!s:<22}{status:<8}",
                        *(f"{figure:7.2f}" for figure in (*cli_figures, api_seconds, *browser_seconds)),
                        flush=True,
                    )
                if is_video(str(inputs[-1].path)) and len(inputs) > 1:
                    durations = timer.time_photo_during_clip(inputs[-1], inputs[0])
                    summary = f"median {median(durations):.2f} s, at most {max(durations):.2f} s"
                    print(f"{inputs[0]}, behind that clip: {summary}")
            print(
                f"The worker's peak, with its Celery parent: {get_peak_memory_gb(worker, *worker.parents()[:1]):.2f} GB"
            )
        finally:
            server.interrupt()


def main() -> None:
    parser = ArgumentParser(description=speed.__doc__)
    parser.add_argument("floods", type=Path, nargs="?", help="real flood photos, with a labels.csv")
    parser.add_argument("--inputs", type=Path, default=Path("build/speed"), help="where the generated files are kept")
    parser.add_argument("--only", default="", metavar="TEXT", help="those files whose kind or name has this")
    arguments = parser.parse_args()
    time_interfaces([input_file for input_file in load_inputs(arguments.inputs) if arguments.only in str(input_file)])
    if arguments.floods:
        compare_speed_with_baseline([label.path for label in read_labels(arguments.floods)])


if __name__ == "__main__":
    main()
