import type { AgentMiddleware } from "langchain";

/** A key for the current tool call. It is the same each time that this call runs. */
export function idempotencyKey(): string;

/** Offers the tools of a run's input to the model, and adds its context to the system prompt. */
export function frontendMiddleware(): AgentMiddleware;
