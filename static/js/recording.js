// Initializes a recording's player and charts, on page load or when htmx inserts its result.
import { drawCharts } from "./feature-charts.js";
import { formatDuration, initializePlayer } from "./player.js";
import { addRow } from "./formset.js";

let isInitialized = false;

/** Write a time range to the first empty row of the ranges formset, adding a row if necessary. */
function addRange(startSeconds, endSeconds) {
  const emptyRow = [...document.querySelectorAll("#ranges .entry")].find((row) => !row.querySelector("input").value);
  const row = emptyRow ?? addRow("ranges");
  row.querySelector('[name$="-start"]').value = formatDuration(startSeconds);
  row.querySelector('[name$="-end"]').value = formatDuration(endSeconds);
  row.querySelector("select").focus();
}

/** Set up the player, charts and seek buttons once, if the page has the result. */
function initializeRecording() {
  const dataElement = document.querySelector("#behaviour");
  if (!dataElement || isInitialized) return;
  isInitialized = true;
  const behavior = JSON.parse(dataElement.textContent);
  const video = document.querySelector(".player video");
  const seek = (time) => (video.currentTime = time);
  initializePlayer(document.querySelector(".player"), behavior.delay);
  if (behavior.windows.length) drawCharts(document.querySelector("#charts"), behavior, video, { seek, onRangeSelect: addRange });
  for (const button of document.querySelectorAll("[data-seek]")) {
    button.addEventListener("click", () => seek(Number(button.dataset.seek)));
  }
}

initializeRecording();
document.addEventListener("htmx:load", initializeRecording);
