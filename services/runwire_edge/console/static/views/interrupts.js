// What the agent waits for. One run answers all that is the user's to answer, once all is given.
import { forgetUnder, useDraft } from "../drafts.js";
import { clock } from "../format.js";
import { html } from "../vendor/preact.js";
import { Approval, Pause, Question } from "./interrupt-cards.js";
import { Problem } from "./widgets.js";

/** A node can ask several questions under one id, so a draft's key covers the wording too. */
export function fingerprint({ id, message, metadata }) {
  // The stream's client rounds large integers, and the inbox does not.
  const text = JSON.stringify(
    JSON.parse(JSON.stringify([message, metadata.runwire.args, metadata.runwire.value])),
  );
  let hash = 0;
  for (const character of text) hash = (Math.imul(hash, 31) + (character.codePointAt(0) ?? 0)) | 0;
  return `${id}.${hash}`;
}

function kindOf({ metadata: { runwire } }) {
  if (runwire.kind !== "question") return [Approval, `Approval of ${runwire.tool}`];
  return runwire.budget || runwire.breakpoint ? [Pause, "Pause"] : [Question, "Question"];
}

/** Under --needs-approver, a thread's user and an approver each answer their own part. */
function roles(caller, isOwn) {
  const needsApprover = ({ metadata }) => caller?.needsApprover.includes(metadata.runwire.tool);
  const isApprover = !isOwn && (caller?.isApprover || caller?.isAdmin);
  const isOnlyApprover = isApprover && !caller.isAdmin;
  const mayApprove = (interrupt) => isApprover || !needsApprover(interrupt);
  const mayAnswer = (interrupt) => !isOnlyApprover || needsApprover(interrupt);
  return { mayApprove, mayAnswer };
}

/** `session` has the thread's `url`, its `interrupts` and their `problems`, and `resume`. */
export function Interrupts({ session, caller, isOwn, readOnly, hidden = session.busy }) {
  const { interrupts, problems } = session;
  const draftOf = (interrupt) => `answer.${session.url}.${fingerprint(interrupt)}`;
  const [given, setGiven] = useDraft(`answer.${session.url}.given`, {});
  const { mayApprove, mayAnswer } = roles(caller, isOwn);
  const answerTo = (interrupt, among = given) => among[fingerprint(interrupt)];
  const owed = interrupts.filter((interrupt) => mayAnswer(interrupt) && mayApprove(interrupt));
  const answer = async (interrupt, label, entry) => {
    const own = { label, entry: { interruptId: interrupt.id, ...entry } };
    const all = { ...given, [fingerprint(interrupt)]: own };
    if (!owed.every((one) => answerTo(one, all))) return setGiven(all);
    const answered = interrupts.filter((one) => answerTo(one, all));
    const chosen = answered.map((one) => answerTo(one, all));
    const entries = chosen.map((one) => one.entry);
    if (
      !(await session.resume(
        entries,
        chosen.map((one) => one.label),
      ))
    )
      return;
    for (const one of answered) forgetUnder(draftOf(one));
    setGiven(undefined);
  };
  const undo = (interrupt) => setGiven({ ...given, [fingerprint(interrupt)]: undefined });
  const card = (interrupt) => {
    const [[Kind, title], chosen] = [kindOf(interrupt), answerTo(interrupt)];
    const idle = readOnly || hidden || Boolean(chosen) || !mayAnswer(interrupt);
    return html`<section key=${fingerprint(interrupt)} class="interrupt" tabindex="-1" aria-label=${title}>
      <${Kind} session=${session} interrupt=${interrupt} draft=${draftOf(interrupt)} idle=${idle}
        mayApprove=${mayApprove(interrupt)} answer=${(...rest) => answer(interrupt, ...rest)} />
      ${interrupt.expiresAt && html`<p class="muted">Unanswered, it is ${Kind === Approval ? "rejected" : "cancelled"} at ${clock(interrupt.expiresAt)}.</p>`}
      <${Problem}>${problems.get(interrupt.id)}<//>
      ${
        chosen &&
        !readOnly &&
        html`<p class="buttons">
        <strong>${chosen.label}</strong>
        <button class="link" onClick=${({ detail }) => detail < 2 && undo(interrupt)}>Change</button>
      </p>`
      }
    </section>`;
  };
  const done = owed.filter((interrupt) => answerTo(interrupt)).length;
  return html`<div class="interrupts" hidden=${hidden || !interrupts.length}>
    ${interrupts.map(card)}
    ${owed.length > 1 && !readOnly && html`<p class="muted">${done} of ${owed.length} answered. The agent goes on when all are.</p>`}
  </div>`;
}
