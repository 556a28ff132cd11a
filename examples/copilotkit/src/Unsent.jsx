import { useEffect, useState } from "react";
import { threadId } from "./edge.js";

const KEY = `unsent ${threadId}`;

const textOf = ({ content }) =>
  typeof content === "string" ? content : content.map((part) => part.text ?? "").join(" ");

/**
 * The messages that the edge has not stored. CopilotKit shows one as sent at once, and drops it when
 * it loads the thread again. So each is kept here, also over a reload, until the thread has it.
 */
export function Unsent({ agent, thread, isSettled, outage, error, run }) {
  const [sent, setSent] = useState(() => JSON.parse(sessionStorage.getItem(KEY)) ?? []);
  const stored = [...thread.messages, ...thread.runs.flatMap((one) => one.queuedMessages ?? [])];
  const missing = sent.filter(({ id }) => !stored.some((message) => message.id === id));
  const forget = ({ id }) => setSent((all) => all.filter((message) => message.id !== id));

  useEffect(() => {
    const onNewMessage = ({ message }) => {
      if (message.role === "user")
        setSent((all) => [...all.filter(({ id }) => id !== message.id), message]);
    };
    return agent.subscribe({ onNewMessage }).unsubscribe;
  }, [agent]);
  useEffect(() => {
    const isKept = ({ id }) => thread.messages.some((message) => message.id === id);
    if (sent.some(isKept)) setSent(sent.filter((message) => !isKept(message)));
    sessionStorage.setItem(KEY, JSON.stringify(sent));
  }, [sent, thread]);

  function sendAgain(message) {
    if (!agent.messages.some(({ id }) => id === message.id)) agent.addMessage(message);
    run();
  }

  if (!isSettled && !outage) return null;
  return missing.map((message) => (
    <p className="notice" role="alert" key={message.id}>
      <span>
        Your message was not added to the thread: <q>{textOf(message)}</q> {error}
      </span>
      <span>
        {isSettled && !thread.interrupts.length && (
          <button type="button" onClick={() => sendAgain(message)}>
            Send again
          </button>
        )}
        <button type="button" onClick={() => forget(message)}>
          Discard
        </button>
      </span>
    </p>
  ));
}
