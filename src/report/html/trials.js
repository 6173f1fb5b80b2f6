// The tables of trials, and one trial in full.

const setupOf = (trial) => joined([trial.toolkit, trial.load, trial.card]);
const titleOf = (trial) => (setupOf(trial) ? `${trial.name} [${setupOf(trial)}]` : trial.name);
const isFailing = (trial) => trial.verdict === "failed" || trial.verdict === "error";
const causesOf = (trial) => trial.findings.filter((finding) => !finding.consequence && !finding.waived);
const kindsOf = (findings) => joined([...new Set(findings.map((finding) => finding.kind))]);

function trialsView(trials) {
  // A passed trial with warnings needs attention before a reproduced bug does.
  const rank = (trial) => VERDICTS.indexOf(trial.verdict === "passed" && causesOf(trial).length ? "skipped" : trial.verdict);
  const rows = trials.map((trial) => {
    const words = [titleOf(trial), trial.verdict, trial.reason, kindsOf(trial.findings)];
    return { trial, rank: rank(trial), text: joined(words).toLowerCase() };
  });
  rows.sort((a, b) => a.rank - b.rank);
  const sorted = rows.map((row) => row.trial);
  const detail = el("section", { id: "detail", tabindex: -1, "aria-label": "The selected trial" });
  let selected;

  function link(trial, content) {
    const title = titleOf(trial);
    const click = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      history.pushState(null, "", hashOf({ trial: title, filter: hashValue("filter") }));
      select(trial);
      // From the keyboard the focus stays in the table, ready for the next row.
      if (event.detail > 0) detail.focus();
    };
    return el("a", { href: hashOf({ trial: title }), "data-trial": title, click }, content);
  }
  function markSelected() {
    const title = selected && titleOf(selected);
    for (const each of document.querySelectorAll("a[data-trial]")) each.ariaCurrent = each.dataset.trial === title ? "true" : null;
  }
  function select(trial) {
    selected = trial;
    const fixed = trial && fixedTwin(trial, trials);
    fill(detail, trial && trialView(trial, fixed && "buggy"), fixed && trialView(fixed, "fixed", trial));
    markSelected();
  }
  function followHash() {
    const name = hashValue("trial");
    if (!name) return select(trials.length === 1 ? trials[0] : sorted.find(isFailing));
    // A bare name means the worst of its setups.
    select(sorted.find((trial) => titleOf(trial) === name) ?? sorted.find((trial) => trial.name === name));
    if (!selected) fill(detail, el("p", { id: "no-such-trial" }, "This report has no trial ", el("code", name), "."));
  }

  const row = (trial) => {
    const outcome = trial.reason ? prose(trial.reason.split("\n")[0]) : kindsOf(causesOf(trial));
    return tableRow("tr.trial-row", [badge(trial.verdict), link(trial, titleOf(trial)), outcome]);
  };
  const table = pagedTable("trials", ["verdict", "trial", "findings"], "trial", row, markSelected);
  const matrix = matrixView(trials, link, markSelected);
  const controls = filterControls(trials.map((trial) => trial.verdict), (matches, isShown) => {
    const shown = rows.filter(({ trial, text }) => isShown(trial.verdict) && matches(text)).map(({ trial }) => trial);
    table.show(shown);
    matrix?.show(shown);
  });
  document.getElementById("main").append(controls, ...(matrix ? [matrix.node] : []), el("h2", "Trials"), table.node, detail);
  addEventListener("hashchange", followHash);
  followHash();
  if (hashValue("trial")) detail.focus();
}

/** Names down and setups across. A row stays whole while any of its trials is shown. Nothing for one setup. */
function matrixView(trials, link, afterDraw) {
  const setups = [...new Set(trials.map(setupOf))];
  if (setups.length < 2) return null;
  const runsByName = groupBy(trials, (trial) => trial.name);
  const row = (name) => {
    const runs = new Map(runsByName.get(name).map((trial) => [setupOf(trial), trial]));
    const cell = (trial) => (trial ? link(trial, badge(trial.verdict)) : badge(null));
    return tableRow("tr.matrix-row", [name, ...setups.map((setup) => cell(runs.get(setup)))]);
  };
  const table = pagedTable("matrix", ["trial", ...setups.map((setup) => setup.replaceAll(", ", "\n"))], "row", row, afterDraw);
  return {
    node: el("section", el("h2", "Matrix"), table.node),
    show: (shown) => table.show([...new Set(shown.map((trial) => trial.name))]),
  };
}

/** A name is `case::variant::a=1,b=2`, where the variant and the parameters may each be absent. */
function nameParts(name) {
  const [testCase, ...rest] = name.split("::");
  const parameters = rest.at(-1)?.includes("=") ? rest.pop().split(",") : [];
  return { testCase, variant: rest.join("::"), parameters };
}

/** For a trial that declares bugs, the passed trial of its case that is the best to set beside it. */
function fixedTwin(buggy, trials) {
  if (!buggy.declared?.length) return null;
  const own = nameParts(buggy.name);
  let best = null;
  let bestScore = -1;
  for (const trial of trials) {
    if (trial.verdict !== "passed" || trial.declared?.length) continue;
    const { testCase, variant, parameters } = nameParts(trial.name);
    if (testCase !== own.testCase) continue;
    const shared = parameters.filter((parameter) => own.parameters.includes(parameter)).length;
    // The variant outweighs the parameters, and they outweigh the setup.
    const score = 1000 * (variant === "fixed") + 2 * shared + (setupOf(trial) === setupOf(buggy));
    if (score > bestScore) [best, bestScore] = [trial, score];
  }
  return best;
}

/** Beside a `buggy` trial, the outputs that are wrong there are open here too. */
function trialView(trial, role, buggy = trial) {
  const wrong = new Set(buggy.outputs.filter((output) => output.mismatches > 0).map((output) => output.name));
  const isOpen = (output) => output.mismatches > 0 || (buggy !== trial && wrong.has(output.name)) || trial.outputs.length === 1;
  const printed = (heading, text) => text?.trim() && [el("h4", heading), el("pre.printed", { tabindex: 0 }, text)];
  return el("article.trial", { "data-role": role },
    role && el("p.role", role),
    el("h3", badge(trial.verdict), " ", el("span.name", titleOf(trial))),
    trial.reason && el("p.reason.message", prose(trial.reason)),
    trial.about && el("p.muted", prose(trial.about)),
    trial.declared?.length > 0 && el("p.muted", `declares: ${joined(trial.declared)}`),
    [...trial.findings].sort((a, b) => !!a.consequence - !!b.consequence).map(findingView),
    trial.notes?.map((note) => diagnostic("note", note.message, [note.location].filter(Boolean))),
    trial.replay && [el("h4", "To run it alone"), el("pre.replay", trial.replay)],
    trial.outputs.map((output) => outputView(output, isOpen(output))),
    printed("Standard output", trial.stdout),
    printed("Standard error", trial.stderr),
    folded("details.about-run", "How it was checked", trial.findings.length === 0, () => runFacts(trial)));
}

function runFacts(trial) {
  const lines = (items, line) => items?.length > 0 && items.map((item) => el("div", line(item)));
  const resources = (kernel) => kernel.registers != null && `${counted(kernel.registers, "register")}, ${counted(kernel.local_bytes, "local byte")}`;
  return facts({
    witnesses: joined(trial.witnesses) || "none",
    absent: lines(trial.absent, ({ witness, reason }) => `${witness}: ${reason}`),
    "not checked": joined(trial.not_checked),
    "only in part": joined(trial.partly_checked),
    card: trial.gpu,
    builds: lines(trial.builds, (build) => [`${build.engine}: ${build.compiler} ${build.version} for ${build.arch} `, el("code", build.flags?.join(" "))]),
    kernels: lines(trial.kernels, (kernel) => joined([kernel.name, resources(kernel)])),
    // A larger seed was rounded on its way through JSON.parse.
    seed: Number.isSafeInteger(trial.seed) && String(trial.seed),
  });
}

function findingView(finding) {
  const seen = `seen${finding.count > 1 ? ` ${grouped(finding.count)} times` : ""} by ${joined(finding.witnesses)}`;
  const calls = (at) => `line ${at.line} is called from ${at.inlined_at.map((call) => `${call.file}:${call.line}`).join(", from ")}`;
  const notes = [
    ...new Set(finding.locations.filter((at) => at.inlined_at).map(calls)),
    ...(finding.notes ?? []),
    seen,
    finding.consequence && "it follows from another finding, and decides no verdict",
    finding.waived && `waived: ${finding.waived}`,
  ];
  const remarks = [...notes.map((note) => ["note", note]), ["help", finding.help]];
  const node = diagnostic(finding.severity, finding.message, finding.locations, remarks, finding.kind);
  node.classList.add("finding");
  node.classList.toggle("consequence", !!finding.consequence);
  node.classList.toggle("waived", !!finding.waived);
  return node;
}

/** A message as rustc would lay it out. */
function diagnostic(level, message, locations, remarks = [], kind = null) {
  const margin = " ".repeat(Math.max(1, ...locations.map((at) => String(at.line).length)));
  const line = (gutter, ...rest) => el("div", el("span.gutter", gutter), rest);
  const snippet = (sameLine) => {
    const { file, line: number, text } = sameLine[0];
    const code = text?.replaceAll("\t", "    ").trimEnd() ?? "";
    const indent = " ".repeat(code.length - code.trimStart().length);
    const mark = (isContext, marks) => line(`${margin} | `, indent, el(isContext ? "span.context" : "span.marks", marks));
    const isContext = sameLine.every((at) => at.context);
    return [
      line(`${margin}--> `, number ? `${file}:${number}` : file),
      code && [line(`${String(number).padStart(margin.length)} | `, el("span.source", code)), mark(isContext, (isContext ? "-" : "^").repeat(code.length - indent.length))],
      sameLine.map((at) => at.label && mark(at.context, at.label)),
    ];
  };
  return el(`pre.diagnostic.${level}`, { "data-kind": kind },
    el("div.headline", el("span.level", kind ? `${level}[${kind}]` : level), `: ${message}`),
    [...groupBy(locations, (at) => `${at.file}:${at.line}`).values()].map(snippet),
    remarks.map(([label, text]) => text && el("div.remark", el("span.gutter", `${margin} = `), el("b", label), `: ${text}`)));
}
