// A site's time series charts. They zoom together and refetch the visible range, because the server aggregates long ranges.
const section = document.querySelector("#charts");
const [LINE_COLOR, UNSURE_COLOR] = ["#0891b2", "#d97706"];
// The line breaks where readings are both this many median intervals and this many seconds apart.
const [GAP_INTERVAL_COUNT, MIN_GAP_SECONDS] = [20, 86_400];

/** Return `columns` with a row of nulls in the middle of each gap in `columns.time`. */
function insertGapRows(columns) {
  const { time } = columns;
  const intervals = time.slice(1).map((seconds, index) => seconds - time[index]);
  const medianInterval = intervals.toSorted((a, b) => a - b)[(intervals.length - 1) >> 1];
  const maxInterval = Math.max(GAP_INTERVAL_COUNT * medianInterval, MIN_GAP_SECONDS);
  const insertRows = (name, values) => values.flatMap((value, index) => (intervals[index] > maxInterval ? [value, name === "time" ? value + intervals[index] / 2 : null] : [value]));
  return Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, Array.isArray(values) ? insertRows(name, values) : values]));
}

/** Return what the points and the band of `columns` mean, or "" if they need no explanation. */
function describeSeries({ span, low, high }, isSummed) {
  if (span) return isSummed ? "Each bar is the sum of several readings." : "Each point is the mean of several readings, and the band is their range.";
  return low.some((bound, index) => bound !== high[index]) ? "The band is the 90% interval." : "";
}

/** Create a chart in `container`. Return an async function `(since, until)` that loads a range, in Unix seconds, into it. */
function createChart(container) {
  const { zone: timeZone, photo: photoUrlTemplate } = section.dataset;
  const axisOptions = { stroke: getComputedStyle(container).color, grid: { stroke: "#8883", width: 1 }, ticks: { show: false } };
  const dateFormat = new Intl.DateTimeFormat([], { day: "numeric", month: "short", year: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short", timeZone });
  const caption = Object.assign(document.createElement("p"), { className: "quiet small" });
  container.after(caption);
  const formatValue = (_, number) => (number == null ? "" : Number((columns.span ? Number(number.toFixed(3)) : number).toPrecision(10)));
  const formatMainValue = (_, number, __, index) => {
    const count = columns.count?.[index];
    return `${formatValue(_, number)}${count > 1 ? ` (${barOptions ? "sum" : "mean"} of ${count})` : ""}`;
  };
  const formatTime = (_, seconds, __, index) => {
    if (seconds == null || columns.value?.[index] == null) return "";
    return [...new Set(columns.span ? [columns.first[index], columns.last[index]] : [seconds])].map((time) => dateFormat.format(time * 1000)).join(" to ");
  };
  // A point with a gap on both sides has no line, so it is drawn even when the others are too dense to be.
  const findIsolatedPoints = (_, __, showsAll) => (showsAll ? null : (columns.value ?? []).flatMap((value, index, values) => (value != null && values[index - 1] == null && values[index + 1] == null ? [index] : [])));
  const boundSeries = { value: formatValue, stroke: "transparent", points: { show: false } };
  const barOptions = container.dataset.column === "used" && { paths: uPlot.paths.bars({ size: [0.7, 24, 2] }), fill: LINE_COLOR };
  const getSize = () => ({ width: container.clientWidth, height: 240 });
  let [columns, latestRequestId, wasDragged] = [{}, 0, false];

  const chart = new uPlot({
    ...getSize(),
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), timeZone),
    cursor: { drag: { setScale: false }, y: false, bind: { dblclick: () => () => loadAllCharts() } },
    scales: { x: { range: (_, low, high) => (low === high ? [low - 3600, high + 3600] : [low - (high - low) / 50, high + (high - low) / 50]) }, y: barOptions ? { range: (_, low, high) => [0, high * 1.1 || 1] } : {} },
    axes: [axisOptions, { ...axisOptions, size: 76 }],
    series: [
      { value: formatTime },
      { label: "Value", value: formatMainValue, stroke: LINE_COLOR, width: 2, points: { size: 6, fill: LINE_COLOR, filter: findIsolatedPoints }, ...barOptions },
      { label: "From", ...boundSeries },
      { label: "To", ...boundSeries },
      { label: "Unsure", value: formatValue, stroke: UNSURE_COLOR, paths: () => null, points: { show: true, size: 8, fill: UNSURE_COLOR } },
    ],
    bands: [{ series: [3, 2], fill: `${LINE_COLOR}30` }],
    hooks: {
      setSelect: [({ select }) => {
        if (!(wasDragged = select.width > 4)) return;
        loadAllCharts(chart.posToVal(select.left, "x"), chart.posToVal(select.left + select.width, "x"));
        chart.setSelect({ width: 0, height: 0 }, false);
      }],
    },
  }, [[], [], [], [], []], container);

  chart.over.addEventListener("mousedown", () => (wasDragged = false));
  chart.over.addEventListener("click", ({ offsetX }) => {
    const index = chart.posToIdx(offsetX);
    if (wasDragged || columns.value?.[index] == null || Math.abs(chart.valToPos(columns.time[index], "x") - offsetX) > 24) return;
    if (columns.span) loadAllCharts(columns.time[index] - 5 * columns.span, columns.time[index] + 5 * columns.span);
    else if (columns.review[index] !== "imported") location.assign(photoUrlTemplate.replace(/[0-]{36}/, columns.id[index]));
  });
  new ResizeObserver(() => chart.setSize(getSize())).observe(container);

  return async (since = "", until = "") => {
    const requestId = (latestRequestId += 1);
    const payload = await (await fetch(`${container.dataset.series}?${new URLSearchParams({ since, until })}`)).json();
    if (requestId !== latestRequestId) return;
    columns = insertGapRows(payload);
    caption.textContent = describeSeries(payload, Boolean(barOptions));
    caption.hidden = !caption.textContent;
    const { time, value, low, high, status = [] } = columns;
    // uPlot breaks a line at null, and continues it across undefined.
    const filterValues = (isUnsure) => value.map((sample, index) => ((status[index] === "unsure") === isUnsure ? sample : undefined));
    const bounds = [low, high].map((bound) => bound.map((sample, index) => (barOptions ? null : (sample ?? value[index]))));
    chart.setData([time, filterValues(false), ...bounds, filterValues(true)]);
    container.dataset.points = payload.time.length;
  };
}

const chartLoaders = [...document.querySelectorAll(".chart")].map(createChart);
/** Load the range into every chart. An omitted bound is unlimited. */
const loadAllCharts = (since, until) => chartLoaders.forEach((loadChart) => loadChart(since, until));
loadAllCharts(section?.dataset.opening);
document.querySelector("#whole")?.addEventListener("click", () => loadAllCharts());
