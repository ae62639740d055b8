"""Simulates a phone with a large camera sensor, a slow CPU and a slow network."""

from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page


def throttle_page(page: Page) -> list[int]:
    """Throttle the network and CPU of `page`. Return a list to which each response's size in bytes is appended."""
    response_sizes, cdp_session = list[int](), page.context.new_cdp_session(page)
    network_conditions = {"offline": False, "latency": 400, "downloadThroughput": 50_000, "uploadThroughput": 50_000}
    cdp_session.send("Network.enable")
    cdp_session.send("Network.emulateNetworkConditions", network_conditions)
    cdp_session.send("Emulation.setCPUThrottlingRate", {"rate": 4})
    cdp_session.on("Network.loadingFinished", lambda event: response_sizes.append(event["encodedDataLength"]))
    return response_sizes


def simulate_phone_photo(photo_path: Path) -> Image.Image:
    """Return the photo resized to 12 megapixels, with simulated sensor noise."""
    image = np.asarray(Image.open(photo_path).convert("RGB").resize((4032, 3024)), np.int16)
    image = image + np.random.default_rng(0).integers(-6, 7, image.shape, np.int16)
    return Image.fromarray(image.clip(0, 255).astype(np.uint8))
