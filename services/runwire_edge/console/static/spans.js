// A run's events as the rows of a waterfall.

/** Rows of {kind, label, start, end, depth, status, call?}, each subagent's right below it. */
export function spansOf(run, events, now, hasNoWorker = false) {
  const root = { children: [] };
  const names = new Map();
  const calls = new Map();
  const steps = new Map();
  const add = (owner, span) => {
    (calls.get(owner) ?? root).children.push(Object.assign(span, { children: [] }));
    return span;
  };
  const begin = (id, owner, start) =>
    calls.set(
      id,
      add(owner, { kind: "tool", label: names.get(id) ?? id, start, status: "running" }),
    );
  const finish = (span, end, status) => span && !span.end && Object.assign(span, { end, status });
  const finishAll = (end, status) => {
    for (const span of calls.values()) finish(span, end, status);
  };
  // A model call is reported when it ends. Until then its step stands for it.
  const addOpenSteps = (fields) => {
    for (const { subagentRunId: owner, stepName, timestamp } of steps.values()) {
      if ((calls.get(owner) ?? root).children.some((span) => !span.end)) continue;
      add(owner, { kind: "model", label: stepName, start: timestamp, ...fields });
    }
  };

  // Nobody knows when a worker has died, so all time since its last event goes into one row.
  let lastSign = run.startedAt;
  let providerWait;
  const addLoss = (end) => {
    addOpenSteps({ end: lastSign, status: "lost" });
    steps.clear();
    for (const span of calls.values()) if (span.kind === "tool") finish(span, lastSign, "lost");
    add(null, { kind: "unattended", label: "No sign of a worker", start: lastSign, end });
  };

  const waited = run.startedAt ?? run.endedAt;
  add(null, { kind: "queue", label: "Queue", start: run.acceptedAt, end: waited });
  for (const event of events) {
    const { timestamp: at, subagentRunId: owner, value } = event;
    switch (event.type === "CUSTOM" ? event.name : event.type) {
      case "TOOL_CALL_START":
        names.set(event.toolCallId, event.toolCallName);
        break;
      case "runwire.continues":
        for (const call of value.calls) names.set(call.toolCallId, call.name);
        break;
      case "runwire.tool_started":
        if (calls.get(value.toolCallId)?.status !== "running") begin(value.toolCallId, owner, at);
        break;
      case "SUBAGENT_STARTED":
        if (!calls.has(owner)) begin(owner, event.parentSubagentRunId, at);
        names.set(owner, event.name);
        calls.get(owner).kind = "subagent";
        calls.get(owner).label = event.name;
        break;
      case "runwire.tool_raised":
        finish(calls.get(value.toolCallId), at, "error");
        break;
      case "TOOL_CALL_RESULT":
        finish(calls.get(event.toolCallId), at, statusOf(event));
        break;
      case "runwire.model_call":
        add(owner, modelSpan(value, at));
        break;
      case "runwire.takeover":
        if (!providerWait) addLoss(at);
        add(null, {
          kind: "takeover",
          label: `Takeover, attempt ${value.attempt}`,
          start: at,
          end: at,
        });
        break;
      case "runwire.waiting":
        providerWait = { kind: "provider", label: "Busy provider", start: at, end: value.until };
        add(null, providerWait);
        break;
      case "STEP_STARTED":
        providerWait = undefined;
        steps.set(JSON.stringify([owner, event.stepName]), event);
        break;
      case "STEP_FINISHED":
        steps.delete(JSON.stringify([owner, event.stepName]));
        break;
      case "RUN_FINISHED":
      case "RUN_ERROR":
        steps.clear();
        finishAll(
          at ?? run.endedAt,
          event.outcome?.type === "interrupt" ? "interrupted" : "cancelled",
        );
    }
    lastSign = at ?? lastSign;
  }
  if (hasNoWorker && run.status === "running" && !providerWait) addLoss(undefined);
  addOpenSteps({ status: "running" });
  return flatten(root, 0, now);
}

function statusOf({ messageId, toolCallId, metadata }) {
  if (messageId === `${toolCallId}:stopped`) return "cancelled";
  return metadata?.runwire?.status === "error" ? "error" : "success";
}

function modelSpan(call, reportedAt) {
  const start = call.startedAt ?? reportedAt;
  const status = call.error === "cancelled" ? "cancelled" : call.error ? "error" : "success";
  return {
    kind: "model",
    label: call.model ?? "model",
    start,
    end: start + (call.durationMs ?? 0),
    status,
    call,
  };
}

function flatten({ children }, depth, now) {
  return children
    .toSorted((a, b) => a.start - b.start)
    .flatMap((span) => [
      { ...span, depth, end: span.end ?? Math.max(now, span.start) },
      ...flatten(span, depth + 1, now),
    ]);
}
