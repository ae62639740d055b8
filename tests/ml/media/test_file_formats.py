import io
import re

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from ml.errors import BadInputError
from ml.media.image import load_photo
from ml.media.image_header import read_image_header
from ml.media.video import open_video, read_video_header
from ml.training.random_sampler import RandomSampler
from ml.training.tank.videos import simulate_trajectories
from tests.factories.common import SAMPLE, encode_image, make_noise_image
from tests.harness.tank_tracking import assert_tracks_match, track_file, write_top_clip

JPEG_OPTIONS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0, "optimize": True}]


@pytest.fixture
def decode_bytes(tmp_path):
    def decode_bytes(content):
        (tmp_path / "photo").write_bytes(content)
        return load_photo(tmp_path / "photo").image

    return decode_bytes


def encode_clip(container_format, codec="libx264", audio_seconds=0, **options):
    """Return 2 s of video at 25 frames per second."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", container_format, options) as container:
        video = container.add_stream(codec, 25, width=128, height=96)
        if audio_seconds:
            audio = container.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio_seconds), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence))
        for index in range(50):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.full((96, 128, 3), 4 * index, np.uint8))))
        container.mux(video.encode(None))
    return buffer.getvalue()


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("missing_byte_count", [1, 2])
def test_a_jpeg_without_eoi_decodes_like_the_complete_file(decode_bytes, options, missing_byte_count):
    for image in (make_noise_image(301, 203), Image.open(SAMPLE), Image.open(SAMPLE).convert("L").resize((4000, 300))):
        content = encode_image(image, **options)
        assert np.array_equal(decode_bytes(content[:-missing_byte_count]), decode_bytes(content))


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_a_jpeg_that_lacks_image_data_is_rejected(decode_bytes, options):
    content = encode_image(Image.open(SAMPLE), **options)
    marker_offsets = [marker.start() for marker in re.finditer(rb"\xff[\xd0-\xd7\xda\xc4]", content)]
    for length in (len(content) // 2, len(content) - 200, *marker_offsets[-4:]):
        with pytest.raises(BadInputError, match="cut short"):
            decode_bytes(content[:length])


@pytest.mark.parametrize(
    "content",
    [
        encode_image(make_noise_image(160, 120), "TIFF", tiffinfo={ExifTags.Base.DNGVersion: b"\1\4\0\0"}),
        encode_image(
            make_noise_image(160, 120), "TIFF", tiffinfo={ExifTags.Base.NewSubfileType: 1, ExifTags.Base.SubIFDs: 8}
        ),
        b"II*\0\x10\0\0\0CR\2\0" + bytes(100),
        b"\0\0\0\x18ftypcrx " + bytes(100),
        b"FUJIFILMCCD-RAW " + bytes(100),
    ],
    ids=["dng", "nef", "cr2", "cr3", "raf"],
)
def test_a_raw_file_is_rejected_as_raw(content):
    with pytest.raises(BadInputError, match="RAW"):
        read_image_header(io.BytesIO(content))


def test_a_tiff_whose_first_page_is_a_thumbnail_is_read_at_full_size(decode_bytes):
    tags = {ExifTags.Base.NewSubfileType: 1}
    content = encode_image(
        make_noise_image(16, 12), "TIFF", tiffinfo=tags, save_all=True, append_images=[make_noise_image(320, 240)]
    )
    assert np.array_equal(decode_bytes(content), np.asarray(make_noise_image(320, 240)))


@pytest.mark.parametrize("size", [(1, 20_000), (20_000, 1), (12, 20_000)])
def test_an_extreme_aspect_ratio_is_rejected_from_the_header(size):
    with pytest.raises(BadInputError, match=f"{size[0]} x {size[1]} pixels"):
        read_image_header(io.BytesIO(encode_image(make_noise_image(*size), "PNG")))


@pytest.mark.parametrize(
    ("container_format", "codec", "audio_seconds"),
    [("matroska", "libx264", 0), ("matroska", "libx264", 9), ("webm", "libvpx-vp9", 0)],
)
def test_a_matroska_clip_is_read_to_its_end(container_format, codec, audio_seconds):
    with open_video(io.BytesIO(encode_clip(container_format, codec, audio_seconds))) as clip:
        frames = list(clip.iter_frames())
        assert [seconds for seconds, _ in frames] == pytest.approx(np.arange(50) / 25)
        assert clip.header.seconds == pytest.approx(2, abs=0.1)
        assert clip.is_at_end(*frames[-1])


def test_a_matroska_clip_without_a_duration_is_rejected_with_advice():
    with pytest.raises(BadInputError, match="no duration"):
        read_video_header(io.BytesIO(encode_clip("matroska", live="1")))


@pytest.mark.parametrize(
    "arguments",
    [{"container_format": name} for name in ("mpegts", "h264", "flv", "asf")]
    + [{"container_format": "mpegts", "mpegts_m2ts_mode": "1"}],
)
def test_an_unsupported_video_is_not_answered_with_photo_formats(arguments):
    with pytest.raises(BadInputError, match="Convert it to MP4"):
        read_image_header(io.BytesIO(encode_clip(**arguments)))


def test_fish_are_tracked_in_a_matroska_clip(pipeline, tmp_path):
    trajectories = simulate_trajectories(RandomSampler(6), 3, 9)
    assert_tracks_match(track_file(pipeline, write_top_clip(tmp_path / "recorder.mkv", trajectories)), trajectories)


def test_decoding_resumes_at_a_keyframe_before_the_requested_time():
    with open_video(io.BytesIO(encode_clip("matroska"))) as clip:
        frame_times = [seconds for seconds, _ in clip.iter_frames()]
        assert [seconds for seconds, _ in clip.iter_frames(1.5) if seconds > 1.49] == frame_times[38:]
