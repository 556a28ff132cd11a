import {
  HttpAgent,
  type AgentSubscriber,
  type HttpAgentConfig,
  type Interrupt,
  type Message,
  type RunAgentParameters,
  type RunAgentResult,
} from "@ag-ui/client";

export interface RunwireAgentConfig extends HttpAgentConfig {
  /** Milliseconds to go on trying once the edge has stopped answering. The default is 60,000. */
  patience?: number;
}

export interface RunParameters extends RunAgentParameters {
  /** The graph's `runtime.context`. AG-UI's `context` is another thing, meant for the model. */
  runContext?: Record<string, unknown>;
  config?: {
    configurable?: Record<string, unknown>;
    recursion_limit?: number;
    tags?: string[];
    metadata?: Record<string, unknown>;
  };
  /** Go on with the thread's last run, if it failed or was stopped. */
  retry?: boolean;
  /** What to do if the thread has a run in progress. The default is `enqueue`. */
  ifBusy?: "enqueue" | "steer" | "reject" | "interrupt" | "rollback";
}

export interface ConnectParameters extends RunAgentParameters {
  /** Stay for the thread's later runs, until `detachActiveRun()`. */
  follow?: boolean;
}

/** No edge could be reached for `patience`. The run goes on, and `connectAgent()` finds it. */
export class StreamCutError extends Error {}

/** `url` is that of an agent's runs, such as `http://127.0.0.1:8420/agents/researcher/runs`. */
export class RunwireAgent extends HttpAgent {
  patience: number;
  constructor(config: RunwireAgentConfig);
  runAgent(parameters?: RunParameters, subscriber?: AgentSubscriber): Promise<RunAgentResult>;
  /** Load the thread, and play the run in progress to its end. */
  connectAgent(
    parameters?: ConnectParameters,
    subscriber?: AgentSubscriber,
  ): Promise<RunAgentResult>;
  /** The events of a thread, for a client that holds `messages`, or that may hold any. */
  connect(input: { threadId: string; messages?: Message[] }): ReturnType<HttpAgent["run"]>;
  /** Stop the run on the server. Its stream then ends with the outcome `cancelled`. */
  abortRun(): void;
  clone(): RunwireAgent;
}

export type Status = "queued" | "running" | "success" | "interrupted" | "cancelled" | "error";

/** Times are milliseconds since 1970. */
export interface ThreadEntry {
  threadId: string;
  title: string;
  status: Status;
  createdAt: number;
  updatedAt: number;
  metadata: Record<string, unknown>;
  /** In a listing for an admin or an approver. */
  userId?: string;
}

export interface ThreadFilters {
  status?: Status;
  /** Words of the title. */
  q?: string;
  metadata?: Record<string, string | number | boolean | null>;
  sort?: "created" | "updated";
}

export interface Feedback {
  score?: number | null;
  comment?: string | null;
}

export interface RunEntry {
  threadId: string;
  runId: string;
  status: Status;
  attempts: number;
  traceId: string;
  acceptedAt: number;
  startedAt?: number;
  endedAt?: number;
  agentVersion?: string;
  approver?: string;
  /** Set while the run waits for a busy provider. */
  waiting?: { reason: "rate_limit" | "overloaded"; until: number };
  error?: { code: string; message: string };
  feedback?: Feedback;
}

export interface Thread extends Pick<ThreadEntry, "threadId" | "title" | "metadata"> {
  messages: Message[];
  state: Record<string, unknown>;
  interrupts: Interrupt[];
  runs: RunEntry[];
}

export interface Waiting extends Pick<Thread, "threadId" | "title" | "interrupts"> {
  agent: string;
  since: number;
  /** For an admin or an approver: who asks. */
  userId?: string;
}

/** `url` is that of an edge. A refusal is thrown as an error with `status` and `payload`. */
export class RunwireClient {
  constructor(config: {
    url: string;
    headers?: Record<string, string>;
    patience?: number;
    fetch?: typeof fetch;
  });
  agents(): Promise<{ name: string; workers: number; capabilities: Record<string, unknown> }[]>;
  /** What waits for this caller's answer, over all agents, oldest first. */
  inbox(): AsyncGenerator<Waiting>;
  /** Newest first. Pages are fetched as they are needed. */
  threads(agent: string, filters?: ThreadFilters): AsyncGenerator<ThreadEntry>;
  thread(agent: string, threadId: string): Promise<Thread>;
  runs(agent: string, threadId: string): AsyncGenerator<RunEntry>;
  /** Send a message that reaches a running agent before its next model call. Gives its run. */
  steer(agent: string, threadId: string, content: string): Promise<RunEntry>;
  /** With `children`, the runs that it has started stop too, even if it has ended itself. */
  abort(
    agent: string,
    threadId: string,
    runId: string,
    options?: { children?: boolean },
  ): Promise<RunEntry>;
  /** Set the title, or merge keys into the metadata. */
  updateThread(
    agent: string,
    threadId: string,
    changes: { title?: string; metadata?: Record<string, unknown> },
  ): Promise<ThreadEntry>;
  /** Gives the id of the copy. */
  copyThread(agent: string, threadId: string, to?: string): Promise<string>;
  deleteThread(agent: string, threadId: string): Promise<void>;
  /** A token that can only read this thread, for `ttl` seconds. */
  readToken(
    agent: string,
    threadId: string,
    options?: { ttl?: number },
  ): Promise<{ token: string; expiresAt: number }>;
  feedback(agent: string, threadId: string, runId: string, feedback: Feedback): Promise<RunEntry>;
}
