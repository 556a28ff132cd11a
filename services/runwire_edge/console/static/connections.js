// Over HTTP/1.1 a browser has six connections to a host, for all its windows together. So when many
// windows follow a thread, they take turns: each closes its stream after a moment, and opens it
// again from its cursor. That leaves room for the other streams, and for every other request.

const MOST_STEADY_STREAMS = 3;
const TURN = 400;
const FORGOTTEN_AFTER = 3000;

const windows = new BroadcastChannel("runwire.streams");
const own = Math.random();
/** By each other window, when it last said that it has a stream. */
const others = new Map();
windows.onmessage = ({ data }) => others.set(data, performance.now());

function isCrowded() {
  for (const [id, at] of others) if (performance.now() - at > FORGOTTEN_AFTER) others.delete(id);
  return others.size >= MOST_STEADY_STREAMS;
}

/** Calls `giveWay` at the end of each turn while windows are many. Returns a way to stop. */
export function takeTurns(giveWay) {
  windows.postMessage(own);
  const timer = setInterval(() => {
    windows.postMessage(own);
    if (isCrowded()) giveWay();
  }, TURN);
  return () => clearInterval(timer);
}
