// Runs JavaScript graphs for a Python graph process, which starts it with a socket and its pid.
// `../process.py` describes what the two say to each other.
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { Worker } from "node:worker_threads";

import { Exchange } from "./exchange.mjs";
import { currentExchange, hostTheSdk } from "./hosting.mjs";
import { OPERATIONS } from "./operations.mjs";

const socket = new Socket({ fd: Number(process.argv[2]) });
/** @type {Map<string, Exchange>} */
const exchanges = new Map();
hostTheSdk(exchanges);

// One run's forgotten promise must not end the others.
process.on("unhandledRejection", (reason) => console.error("Unhandled rejection:", reason));
// A terminal or an init system may signal the whole group. The parent decides what that means.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => {});
socket.on("error", () => process.exit(0));

// A blocked event loop would not notice that the socket has closed.
const WATCH_PARENT = `setInterval(() => {
  if (process.ppid !== ${Number(process.argv[3])}) process.kill(process.pid, "SIGKILL");
}, 500);`;
new Worker(WATCH_PARENT, { eval: true, execArgv: [] }).unref();

const MOST_UNSENT = 256 * 2 ** 20;

/** The lines of one turn of the event loop go in one write.
 * @param {string} line @param {boolean} now @param {() => void} sent */
function write(line, now, sent) {
  if (!socket.writableCorked) {
    socket.cork();
    process.nextTick(() => socket.uncork());
  }
  socket.write(line, sent);
  if (now) socket.uncork();
}

/** @param {string} id @param {any} request */
async function carryOut(id, request) {
  let unsent = 0;
  const exchange = new Exchange((text, now) => {
    const { length } = text;
    const isFlooding = unsent > MOST_UNSENT;
    unsent += length;
    write(`${id} ${text}\n`, now, () => {
      unsent -= length;
    });
    if (isFlooding) exchange.fail(new RangeError(`Over ${MOST_UNSENT} bytes of output wait.`));
  });
  exchanges.set(id, exchange);
  try {
    const result = await OPERATIONS[request.operation](request, exchange);
    exchange.send(["done", exchange.values.encode(result)]);
  } catch (error) {
    exchange.send(["failed", exchange.values.describeError(error)]);
  } finally {
    exchanges.delete(id);
    exchange.close();
  }
}

createInterface({ input: socket })
  .on("line", (line) => {
    const space = line.indexOf(" ");
    const [id, message] = [line.slice(0, space), JSON.parse(line.slice(space + 1))];
    if (message.operation) currentExchange.run(id, carryOut, id, message);
    else exchanges.get(id)?.receive(message);
  })
  .on("close", () => process.exit(0));
