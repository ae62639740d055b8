// Overlays fish tracks on the playing videos, and plots the trajectories of the current minute.
import { appendShape } from "./svg.js";

const TRAIL_SECONDS = 1.5;
const getFishColor = (fishIndex) => `hsl(${(fishIndex * 137.5 + 10) % 360} 90% 52%)`;
/** Return SVG path data for `points`. A null point breaks the line. */
const toPathData = (points) => points.map((point, index) => (point ? `${points[index - 1] ? "L" : "M"}${point[0]},${point[1]}` : "")).join("");

/** Format `seconds` as m:ss, or as h:mm:ss from one hour. */
export function formatDuration(seconds) {
  const totalSeconds = Math.max(Math.round(seconds), 0);
  return new Date(totalSeconds * 1000).toISOString().slice(totalSeconds < 3600 ? 14 : 12, 19).replace(/^0/, "");
}

/** Redraw each fish's position and trail in `svg`, interpolated at the fractional index `samplePosition`. */
function drawTracks(svg, tracks, samplePosition, segment, showNumbers) {
  const [sampleIndex, sizePx] = [Math.floor(samplePosition), Math.max(svg.viewBox.baseVal.width, svg.viewBox.baseVal.height)];
  svg.replaceChildren();
  tracks.forEach((track, fishIndex) => {
    const [currentPoint, nextPoint] = [track[sampleIndex], track[sampleIndex + 1] ?? track[sampleIndex]];
    if (!currentPoint) return;
    const [x, y] = currentPoint.map((value, axis) => value + (nextPoint[axis] - value) * (samplePosition - sampleIndex));
    const stroke = showNumbers ? getFishColor(fishIndex) : "#fff";
    appendShape(svg, "path", { d: toPathData([...track.slice(Math.max(sampleIndex - TRAIL_SECONDS * segment.rate, 0), sampleIndex + 1), [x, y]]), stroke });
    appendShape(svg, "circle", { cx: x, cy: y, r: sizePx / 160, fill: stroke });
    if (showNumbers) appendShape(svg, "text", { x: x + sizePx / 90, y: y - sizePx / 90, "font-size": sizePx / 32, fill: stroke }).textContent = fishIndex + 1;
  });
}

/** Plot a segment's trajectories in tank coordinates: one projection for 2D tracks, two for 3D. */
function plotTrajectories({ tank, axes, unit, rate }, minute) {
  const plots = document.querySelector("#plots");
  if (!plots) return;
  plots.replaceChildren();
  document.querySelector("#minute").textContent = `from ${formatDuration(minute * 60)}`;
  for (const verticalAxis of axes.length === 3 ? [1, 2] : [1]) {
    const tracks = tank.map((track) => track.slice(2 * rate).map((point) => point && [point[0], point[verticalAxis]]));
    const points = tracks.flat().filter(Boolean);
    if (!points.length) continue;
    const [[x0, x1], [y0, y1]] = [0, 1].map((axis) => points.reduce(
      ([min, max], point) => [Math.min(min, Math.floor(point[axis])), Math.max(max, Math.ceil(point[axis]))], [0, 1]));
    const figure = plots.appendChild(document.querySelector("#plot").content.firstElementChild.cloneNode(true));
    const svg = figure.querySelector("svg");
    svg.setAttribute("viewBox", `${x0} ${y0} ${x1 - x0} ${y1 - y0}`);
    appendShape(svg, "rect", { x: x0, y: y0, width: x1 - x0, height: y1 - y0 });
    tracks.forEach((track, fishIndex) => appendShape(svg, "path", { d: toPathData(track), stroke: getFishColor(fishIndex) }));
    const caption = `From ${axes[verticalAxis] === "z" ? "the front" : "above"}: x ${x0} to ${x1}, ${axes[verticalAxis]} ${y0} to ${y1} ${unit}`;
    figure.querySelector("figcaption").textContent = caption;
    svg.setAttribute("aria-label", caption);
  }
}

/** Start the animation loop that draws tracks over the videos in `player`. The front video starts `frontDelaySeconds` later. */
export function initializePlayer(player, frontDelaySeconds) {
  const [video, frontVideo] = player.querySelectorAll("video");
  const overlays = [...player.querySelectorAll("svg")];
  let [minute, segment, lastDrawnTimes] = [null, null, null];

  /** Fetch and plot the tracks of `requestedMinute`. Discard the response if playback has moved to another minute. */
  async function loadSegment(requestedMinute) {
    [minute, segment] = [requestedMinute, null];
    const payload = await (await fetch(`${player.dataset.stretch}?minute=${requestedMinute}`)).json();
    if (minute !== requestedMinute) return;
    [segment, lastDrawnTimes] = [payload, null];
    plotTrajectories(segment, minute);
  }

  /** Match the front video's position, rate and paused state to the main video. */
  function syncFrontVideo() {
    const targetTime = video.currentTime - frontDelaySeconds;
    const shouldPlay = !video.paused && targetTime >= 0 && targetTime < frontVideo.duration;
    frontVideo.playbackRate = video.playbackRate;
    if (!frontVideo.seeking && Math.abs(frontVideo.currentTime - Math.min(Math.max(targetTime, 0), frontVideo.duration)) > (shouldPlay ? 0.2 : 0.02)) frontVideo.currentTime = targetTime;
    if (shouldPlay === frontVideo.paused) shouldPlay ? frontVideo.play().catch(() => {}) : frontVideo.pause();
  }

  (function renderFrame() {
    requestAnimationFrame(renderFrame);
    if (frontVideo) syncFrontVideo();
    const times = frontVideo ? [video.currentTime, frontVideo.currentTime + frontDelaySeconds] : [video.currentTime];
    if (Math.floor(times[0] / 60) !== minute) loadSegment(Math.floor(times[0] / 60));
    if (!segment || `${times}` === lastDrawnTimes) return;
    lastDrawnTimes = `${times}`;
    overlays.forEach((svg, viewIndex) => drawTracks(svg, segment.clips[viewIndex], (times[viewIndex] - segment.start) * segment.rate, segment, !viewIndex));
  })();
}
