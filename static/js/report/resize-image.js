// Downscales photos for upload over slow connections.
const MAX_SIZE_PX = 1600;
const JPEG_QUALITY = 0.78;
const MAX_UNMODIFIED_BYTES = 300_000;

/**
 * Draw `file` on `canvas`, at most MAX_SIZE_PX on its longer side, and resolve to that image as a JPEG File.
 * Resolve to `file` itself if it is already small, if the JPEG is no smaller, or if decoding or encoding fails.
 */
export async function downscalePhoto(file, canvas) {
  try {
    canvas.hidden = true;
    const bitmap = await createImageBitmap(file);
    const scale = Math.min(MAX_SIZE_PX / Math.max(bitmap.width, bitmap.height), 1);
    Object.assign(canvas, { width: Math.round(bitmap.width * scale), height: Math.round(bitmap.height * scale) });
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: "#fff", imageSmoothingQuality: "high" });
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    bitmap.close();
    canvas.hidden = false;
    if (file.size <= MAX_UNMODIFIED_BYTES || !isCanvasReadable()) return file;
    const jpegBlob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", JPEG_QUALITY));
    return jpegBlob && jpegBlob.size < file.size ? new File([jpegBlob], "photo.jpg") : file;
  } catch {
    return file;
  }
}

/** Return whether canvas pixels can be read back. Browsers with fingerprinting protection return noise instead. */
function isCanvasReadable() {
  const context = Object.assign(document.createElement("canvas").getContext("2d"), { fillStyle: "#808080" });
  context.fillRect(0, 0, 8, 8);
  return context.getImageData(0, 0, 8, 8).data.every((value, index) => index % 4 === 3 || Math.abs(value - 128) < 4);
}
