// The numeric diff of one array: its figures, heat maps and charts.

const PNG_PREFIX = "data:image/png;base64,";
const MOST_BARS = 100;

function outputView(output, isOpen) {
  const unchecked = output.elements - output.checked;
  const summary = [
    el("code", `${output.name} ${output.element}[${output.shape.join(", ")}]`),
    output.engine && ` on the ${output.engine.toUpperCase()}`,
    ": ",
    el(`span.verdict.${output.mismatches ? "failed" : "passed"}`, `${grouped(output.mismatches)} of ${grouped(output.checked)} differ`),
    unchecked > 0 && `, and ${grouped(unchecked)} are not checked`,
  ];
  return folded("details.output", summary, isOpen, () => [
    samples(output),
    figures(output),
    output.picture?.slices.length > 0 && heatMaps(output.name, output.picture),
    el("div.charts", output.ulp_histogram?.length > 0 && ulpChart(output.ulp_histogram), output.rounds?.length > 0 && roundsChart(output.rounds)),
  ]);
}

function samples(output) {
  const rows = ["first", "worst"].filter((which) => output[which] && output[`${which}_values`]).map((which) => {
    const { expected, actual } = output[`${which}_values`];
    return tableRow("tr", [which, `[${output[which].join(", ")}]`, expected, actual]);
  });
  return rows.length > 0 && el("table.samples", tableHead(["", "at", "expected", "actual"]), el("tbody", rows));
}

function figures(output) {
  const { tolerance, actual, expected } = output;
  const errors = (abs, rel, ulp) => `${brief(abs)} absolute, ${brief(rel)} relative, ${grouped(ulp)} ULP`;
  const special = (kind) => actual[kind] + expected[kind] > 0 && `${grouped(actual[kind])}, expected ${grouped(expected[kind])}`;
  // Where only NaNs are wrong, a largest error of 0 would mislead.
  const hasLargest = output.mismatches === 0 || output.max_ulp_error > 0;
  return facts({
    damage: output.damage,
    unwritten: output.unwritten > 0 && grouped(output.unwritten),
    "largest error": hasLargest && `${errors(output.max_abs_error, output.max_rel_error, output.max_ulp_error)}, among finite values`,
    NaN: special("nan"),
    infinite: special("infinite"),
    tolerance: joined([
      tolerance.abs || tolerance.rel || tolerance.ulp ? errors(tolerance.abs, tolerance.rel, tolerance.ulp) : "exact",
      tolerance.is_default && "by default",
      tolerance.most_abs > tolerance.abs && `up to ${brief(tolerance.most_abs)} absolute for large values`,
      tolerance.sum_rounding && "widened by the rounding of sums",
    ]),
  });
}

function heatMaps(name, { slices, planes, cell, range, max_error, wrapped }) {
  const maps = el("div.maps");
  const map = (slice, kind) => {
    const uri = slice[kind];
    const isImage = typeof uri === "string" && uri.startsWith(PNG_PREFIX);
    return isImage && el("figure", el("figcaption", kind), el(`img.map-${kind}`, { src: uri, alt: `Heat map of ${name}: ${kind}` }));
  };
  const draw = (slice) => fill(maps, ["expected", "actual", "error"].map((kind) => map(slice, kind)));
  const options = slices.map((slice) => el("option", slice.plane));
  const chooser = el("select.slice", { change: () => draw(slices[chooser.selectedIndex]) }, options);
  const drawn = slices.length < planes ? `, with ${grouped(slices.length)} drawn` : "";
  const legend = [
    `Values run from dark blue (${brief(range[0])}) to yellow (${brief(range[1])}); magenta is NaN, infinite or unwritten.`,
    `Errors run from orange to dark red${max_error ? ` (${brief(max_error)})` : ""}; near-white is right.`,
    wrapped && `The array is wrapped into rows of ${grouped(wrapped)}.`,
    cell[0] * cell[1] > 1 && `A pixel covers ${counted(cell[0], "row")} and ${counted(cell[1], "column")}.`,
  ];
  return el("div.picture",
    planes > 1 && el("label", "Slice ", chooser, ` of ${grouped(planes)}${drawn}`),
    draw(slices[0]),
    el("p.muted", legend.filter(Boolean).join(" ")));
}

/** Each bar has a `size`, a `title` and perhaps `isWrong`. */
function barChart(kind, caption, bars, ends) {
  const largest = Math.max(...bars.map((bar) => bar.size)) || 1;
  const columns = bars.map(({ size, title, isWrong }) => {
    const bar = el(isWrong ? "div.failed" : "div");
    bar.style.height = `${size > 0 || isWrong ? Math.max(3, (100 * size) / largest) : 0}%`;
    return el("div.bar", { title, role: "img", "aria-label": title }, bar);
  });
  const axis = el("div.axis", [...new Set(ends)].map((end) => el("span", end)));
  // Tooltips are out of a keyboard's reach, so the figures are there as text too.
  const list = folded("details.muted", "Figures", false, () => el("ul", bars.map((bar) => el("li", bar.title))));
  return el(`figure.chart.${kind}`, el("figcaption", caption), el("div.bars", columns), axis, list);
}

function ulpChart(counts) {
  const bounds = (bucket) => (bucket < 2 ? [bucket] : [1n << BigInt(bucket - 1), (1n << BigInt(bucket)) - 1n]).map(grouped);
  const bars = counts.map((count, bucket) => ({
    // A few wrong elements must show beside millions of right ones.
    size: Math.log1p(count),
    title: `${bucket ? `${bounds(bucket).join(" to ")} ULP` : "equal"}: ${counted(count, "element")}`,
  }));
  const ends = ["equal", counts.length > 1 ? `${bounds(counts.length - 1).at(-1)} ULP` : "equal"];
  return barChart("ulp-histogram", "Elements by error in ULP, on log scales", bars, ends);
}

function roundsChart(rounds) {
  const step = Math.ceil(rounds.length / MOST_BARS);
  const bars = [];
  // A bar for several rounds shows their worst, so that no spike is lost.
  for (let start = 0; start < rounds.length; start += step) {
    const group = rounds.slice(start, start + step);
    const worst = (field) => group.reduce((most, round) => Math.max(most, round[field] ?? 0), 0);
    const [size, wrong] = [worst("max_abs_error"), worst("mismatches")];
    const which = group.length > 1 ? `rounds ${grouped(start + 1)} to ${grouped(start + group.length)}, at worst` : `round ${grouped(start + 1)}`;
    bars.push({ size, isWrong: wrong > 0, title: `${which}: ${grouped(wrong)} wrong, largest error ${brief(size)}` });
  }
  const caption = `Largest error by round, up to ${brief(Math.max(...bars.map((bar) => bar.size)))}`;
  return barChart("rounds", caption, bars, ["round 1", `round ${grouped(rounds.length)}`]);
}
