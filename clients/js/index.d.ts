import {
  HttpAgent,
  type AgentSubscriber,
  type HttpAgentConfig,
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
  connectAgent(parameters?: ConnectParameters, subscriber?: AgentSubscriber): Promise<RunAgentResult>;
  /** The events of a thread, for a client that holds `messages`, or that may hold any. */
  connect(input: { threadId: string; messages?: Message[] }): ReturnType<HttpAgent["run"]>;
  /** Stop the run on the server. Its stream then ends with the outcome `cancelled`. */
  abortRun(): void;
  clone(): RunwireAgent;
}
