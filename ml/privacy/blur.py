"""Creates the anonymized public copy of a photo."""

from collections.abc import Iterable

from ml.arrays import ImageArray
from ml.geometry import Box, get_image_box, limit_image_size, resize_image

PUBLIC_SIZE_PX = 1024
_BLUR_GRID_SIZE = 3  # a region is reduced to 3 x 3 mean colors, from which its content cannot be recovered


def blur_regions(image: ImageArray, regions: Iterable[Box]) -> ImageArray:
    """Return `image` limited to PUBLIC_SIZE_PX, with `regions` (in normalized coordinates, 0 to 1) blurred."""
    public_image = limit_image_size(image, PUBLIC_SIZE_PX).copy()
    for region in regions:
        patch = public_image[region.scale_by(*get_image_box(public_image)[2:]).to_slices()]
        if patch.size:
            patch[:] = resize_image(resize_image(patch, _BLUR_GRID_SIZE, _BLUR_GRID_SIZE), *patch.shape[1::-1])
    return public_image
