// Time series charts of a recording's behavior features.
import { formatDuration } from "./player.js";

const LABEL_COLORS = { baseline: "#0e749030", normal: "#16a34a28", abnormal: "#dc262628" };

/**
 * Append one chart per feature to `container`, with a playhead that follows `video`.
 * A click calls `seek(seconds)`, and a drag calls `onRangeSelect(startSeconds, endSeconds)`.
 */
export function drawCharts(container, { features, windows, method }, video, { seek, onRangeSelect }) {
  const textColor = getComputedStyle(container).color;
  const axisOptions = { stroke: textColor, grid: { stroke: "#8883", width: 1 }, ticks: { show: false } };
  const times = windows.map((timeWindow) => (timeWindow.start_s + timeWindow.end_s) / 2);
  const endSeconds = windows.at(-1).end_s;

  /** Fill the background of each labeled time window with its label's color. */
  function drawLabelBands(chart) {
    const { ctx, bbox } = chart;
    const toCanvasX = (time) => Math.round(chart.valToPos(time, "x", true));
    for (const timeWindow of windows.filter(({ label }) => label)) {
      ctx.fillStyle = LABEL_COLORS[timeWindow.label];
      ctx.fillRect(toCanvasX(timeWindow.start_s), bbox.top, toCanvasX(timeWindow.end_s) - toCanvasX(timeWindow.start_s), bbox.height);
    }
  }

  for (const { name, title, unit } of features) {
    const cell = container.appendChild(document.createElement("div"));
    const values = windows.map((timeWindow) => timeWindow.features[name] ?? null);
    const abnormalValues = windows.map((timeWindow, index) => (timeWindow.abnormal && name in timeWindow.pushes ? values[index] : null));
    const getSize = () => ({ width: cell.clientWidth, height: 150 });
    const chart = new uPlot({
      ...getSize(),
      title: `${title}, ${unit}`,
      legend: { show: false },
      cursor: { drag: { setScale: false }, y: false, sync: { key: "features", filters: { pub: (type) => type === "mousemove" } } },
      scales: { x: { time: false, range: [0, endSeconds] }, y: { range: (_, min, max) => [0, unit === "%" ? 100 : max * 1.1 || 1] } },
      axes: [{ ...axisOptions, size: 28, incrs: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800], values: (_, ticks) => ticks.map(formatDuration) }, { ...axisOptions, size: 58 }],
      series: [{}, { stroke: "#0891b2", width: 2 }, { show: Boolean(method), paths: () => null, points: { show: true, size: 8, fill: "#dc2626" }, stroke: "#dc2626" }],
      hooks: {
        drawClear: [drawLabelBands],
        setSelect: [({ select }) => {
          if (select.width < 4) return;
          onRangeSelect(chart.posToVal(select.left, "x"), chart.posToVal(select.left + select.width, "x"));
          chart.setSelect({ width: 0, height: 0 }, false);
        }],
      },
    }, [times, values, abnormalValues], cell);
    const playhead = chart.over.appendChild(Object.assign(document.createElement("div"), { className: "playhead" }));
    video.addEventListener("timeupdate", () => (playhead.style.left = `${Math.min((100 * video.currentTime) / endSeconds, 100)}%`));
    chart.over.addEventListener("click", (event) => seek(chart.posToVal(event.offsetX, "x")));
    new ResizeObserver(() => chart.setSize(getSize())).observe(cell);
  }
}
