// Reads a photo's EXIF time and location in the browser, because downscaling strips them. ml/media/exif.py reads those of originals.
const SCAN_LENGTH_BYTES = 1 << 19;
const EXIF_TAGS = {
  exif: 0x8769, gps: 0x8825, software: 0x0131, gpsTime: 7, gpsDate: 29,
  // Each timestamp has its own UTC offset tag.
  taken: 0x9003, offset: 0x9011, digitized: 0x9004, digitizedOffset: 0x9012, modified: 0x0132, modifiedOffset: 0x9010,
};

/** Resolve to the EXIF `{ time, latitude, longitude }` of `file` (ISO 8601, degrees). Each may be undefined. */
export async function readCapture(file) {
  try {
    // JPEG, HEIC and PNG each hold a TIFF block, near one end of the file.
    const headAndTail = [file.slice(0, SCAN_LENGTH_BYTES), file.slice(Math.max(SCAN_LENGTH_BYTES, file.size - SCAN_LENGTH_BYTES))];
    const bytes = await new Blob(headAndTail).arrayBuffer();
    const headerMatch = /(?:Exif\0\0|eXIf)(?=II\*\0|MM\0\*)|(?=II\*\0\x08\0\0\0|MM\0\*\0\0\0\x08)/.exec(new TextDecoder("latin1").decode(bytes));
    return headerMatch ? parseTiff(new DataView(bytes, headerMatch.index + headerMatch[0].length)) : {};
  } catch {
    return {}; // the form then asks for the time and location
  }
}

/** Return `{ time, latitude, longitude }` from the DataView `tiff`. Omit coordinates that are invalid or (0, 0). */
function parseTiff(tiff) {
  const isLittleEndian = tiff.getUint8(0) === 0x49;
  const [readUint16, readUint32] = [(offset) => tiff.getUint16(offset, isLittleEndian), (offset) => tiff.getUint32(offset, isLittleEndian)];

  /** Parse the image file directory (IFD) at `startOffset`, and return a function that maps a tag ID to its value. */
  function parseDirectory(startOffset) {
    const tags = {};
    for (let offset = startOffset + 2; startOffset && offset < startOffset + 2 + 12 * readUint16(startOffset); offset += 12) {
      const [type, count, value] = [readUint16(offset + 2), readUint32(offset + 4), readUint32(offset + 8)];
      const readText = () => new TextDecoder().decode(new Uint8Array(tiff.buffer, tiff.byteOffset + (count > 4 ? value : offset + 8), count));
      const readSexagesimal = () => [0, 1, 2].reduce((sum, index) => sum + readUint32(value + 8 * index) / readUint32(value + 8 * index + 4) / 60 ** index, 0);
      tags[readUint16(offset)] = () => (type === 2 ? readText().replace(/\0.*/s, "").trim() : type === 5 ? readSexagesimal() : value);
    }
    return (tag) => tags[tag]?.();
  }

  const getMainTag = parseDirectory(readUint32(4));
  const [getExifTag, getGpsTag] = [parseDirectory(getMainTag(EXIF_TAGS.exif)), parseDirectory(getMainTag(EXIF_TAGS.gps))];
  const [latitude, longitude] = [{ N: 1, S: -1 }[getGpsTag(1)] * getGpsTag(2), { E: 1, W: -1 }[getGpsTag(3)] * getGpsTag(4)];
  const hasPosition = Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180 && (latitude || longitude);
  return { time: getCaptureTime(getMainTag, getExifTag, getGpsTag), ...(hasPosition && { latitude, longitude }) };
}

/** Return the first valid one of the original, digitized, GPS and modification times in ISO 8601, or undefined. */
function getCaptureTime(getMainTag, getExifTag, getGpsTag) {
  const gpsDate = new Date(Date.parse(String(getGpsTag(EXIF_TAGS.gpsDate)).replaceAll(":", "-")) + 1000 * Math.round(getGpsTag(EXIF_TAGS.gpsTime) * 3600));
  return (
    parseExifDate(getExifTag(EXIF_TAGS.taken), getExifTag(EXIF_TAGS.offset)) ??
    parseExifDate(getExifTag(EXIF_TAGS.digitized), getExifTag(EXIF_TAGS.digitizedOffset)) ??
    (gpsDate.getFullYear() > 1980 ? gpsDate.toISOString() : undefined) ??
    (getMainTag(EXIF_TAGS.software) ? undefined : parseExifDate(getMainTag(EXIF_TAGS.modified), getExifTag(EXIF_TAGS.modifiedOffset))) // editing software overwrites the modification time
  );
}

/** Return the EXIF date `text` in ISO 8601, with `offset` if that is valid; or undefined if `text` is invalid. */
function parseExifDate(readText, offset) {
  const localTime = String(readText).replace(/^(\d{4}):(\d\d):(\d\d) /, "$1-$2-$3T");
  const utcDate = new Date(`${localTime}Z`);
  if (!(utcDate.getFullYear() >= 1900) || utcDate.toISOString().slice(0, 19) !== localTime) return undefined;
  return /^[+-](0\d|1[0-4]):[0-5]\d$/.test(offset) ? localTime + offset : localTime;
}

/** Return whether the ISO 8601 `time` is what a clock shows after a reset. Mirrors `is_clock_unset` in ml/media/exif.py. */
export const isClockUnset = (time) => time < "1990" || time.startsWith("2000-01");
