// The page: who the user is, and which agent and thread are open.
import { Api, newId, path } from "../api.js";
import { forgetUnder, keepFor } from "../drafts.js";
import { currentPlace, go, usePlace } from "../place.js";
import { html, useEffect, useMemo, useRef, useState } from "../vendor/preact.js";
import { Deployment } from "./deployment.js";
import { TokenForm } from "./dialogs.js";
import { Inbox } from "./inbox.js";
import { useLoaded, usePolled } from "./requests.js";
import { Schedules } from "./schedules.js";
import { Sidebar } from "./sidebar.js";
import { Store } from "./store.js";
import { Thread } from "./thread.js";
import { Empty, IconButton } from "./widgets.js";

const TOKEN = "runwire.token";
const PAGE = 30;
const otherTabs = new BroadcastChannel("runwire");

export function App() {
  const place = usePlace();
  const [own, setOwn] = useState({
    token: sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN),
  });
  const [refusal, setRefusal] = useState();
  const api = useMemo(() => {
    const made = new Api(place.token ?? own.token, (message) => setRefusal({ api: made, message }));
    return made;
  }, [place.token, own]);
  const signIn = (token, remember) => {
    if (!token) forgetUnder("");
    for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN);
    if (token) (remember ? localStorage : sessionStorage).setItem(TOKEN, token);
    setOwn({ token });
  };
  const signOut = () => {
    otherTabs.postMessage("sign out");
    signIn();
  };
  useEffect(() => {
    otherTabs.onmessage = () => signIn();
  }, []);
  const refused = refusal?.api === api && refusal.message;
  if (place.token && refused) {
    return html`<main><${Empty} title="This link no longer works"><p>${refused}</p><//></main>`;
  }
  if (refused)
    return html`<main><${TokenForm} refusal=${own.token && refused} signIn=${signIn} /></main>`;
  if (place.token) {
    const key = JSON.stringify([place.agent, place.thread]);
    return html`<${Thread} key=${key} api=${api} place=${place} threadId=${place.thread} moved=${() => {}} />`;
  }
  return html`<${SignedIn} key=${own.token} api=${api} place=${place} signOut=${own.token && signOut} />`;
}

/** Only the edge knows whose a token is, and nothing is drawn before the drafts are that user's. */
function SignedIn({ api, ...rest }) {
  const { value: caller, problem } = useLoaded(async () => {
    const found = await api.call("GET", "runwire/caller");
    keepFor(found.userId);
    return found;
  }, [api]);
  if (caller) return html`<${Console} api=${api} caller=${caller} ...${rest} />`;
  return html`<main><${NoAgent} problem=${problem} /></main>`;
}

function Console({ api, caller, place, signOut }) {
  const [wanted, setWanted] = useState(PAGE);
  const [listOpen, setListOpen] = useState(false);
  const [filters, setFilters] = useState({ sort: "updated" });
  const [wantedWaiting, setWantedWaiting] = useState(PAGE);
  const inbox = usePolled(
    () => api.newest("inbox", "waiting", wantedWaiting),
    [api, wantedWaiting],
  );
  const listing = usePolled(() => api.call("GET", "agents"), [api]);
  const agents = listing.value?.agents;
  const agent = agents?.find(({ name }) => name === place.agent);
  const threads = usePolled(
    async () =>
      agent && {
        agent: agent.name,
        ...(await api.newest(path(agent.name, "threads"), "threads", wanted, filters)),
      },
    [api, agent?.name, wanted, filters],
  );
  const about = useAgentGraph(api, agent);
  const threadId = useMemo(() => place.thread || newId(), [place.agent, place.thread]);
  useEffect(() => {
    // The user may have followed a link since the page was drawn.
    const now = currentPlace();
    if (agents?.length && !now.agent) go({ ...now, agent: agents[0].name }, { replace: true });
  }, [agents, place.agent]);
  useEffect(() => {
    if (listOpen) document.querySelector("nav")?.querySelector("button")?.focus();
  }, [listOpen]);
  const moved = () => {
    threads.refresh();
    inbox.refresh();
  };
  const menu = html`<span class="narrow"><${IconButton} name="menu" label="Open the list" onClick=${() => setListOpen(true)} /></span>`;
  const page = () => {
    if (place.view === "inbox") {
      return html`<${Inbox} api=${api} caller=${caller} waiting=${inbox.value} problem=${inbox.problem} menu=${menu}
        showMore=${() => setWantedWaiting(wantedWaiting + PAGE)} refresh=${moved} />`;
    }
    if (place.view === "schedules") return html`<${Schedules} api=${api} menu=${menu} />`;
    if (place.view === "store") return html`<${Store} api=${api} menu=${menu} />`;
    if (place.view === "deployment")
      return html`<${Deployment} api=${api} menu=${menu} moved=${moved} />`;
    // A thread does not wait for the list of agents, whose count of workers takes a while.
    if (!agent && (agents || !place.agent || !place.thread)) {
      return html`<main><${NoAgent} agents=${agents} name=${place.agent} problem=${listing.problem} /></main>`;
    }
    const described = {
      ...about,
      value: about.value?.name === place.agent ? about.value : undefined,
    };
    return html`<${Thread} key=${JSON.stringify([place.agent, threadId])} api=${api} caller=${caller} agent=${agent} about=${described}
      place=${place} threadId=${threadId} menu=${menu} canShare=${Boolean(signOut)} moved=${moved} />`;
  };
  return html`<div class="console" data-list=${listOpen}>
    <${Sidebar} caller=${caller} agents=${agents} agent=${agent} place=${place} problem=${agents && (listing.problem ?? threads.problem)}
      threads=${threads.value?.agent === place.agent ? threads.value : undefined}
      waiting=${inbox.value} filters=${filters} setFilters=${setFilters}
      showMore=${() => setWanted(wanted + PAGE)} signOut=${signOut} close=${() => setListOpen(false)} />
    ${page()}
  </div>`;
}

/** A worker answers this. It is asked again after a failure, and when workers come back. */
function useAgentGraph(api, agent) {
  const last = useRef({}).current;
  const read = async () => {
    if (!agent?.workers) last.isFresh = false;
    else if (!last.isFresh || last.value.name !== agent.name) {
      last.value = { name: agent.name, ...(await api.call("GET", path(agent.name, "graph"))) };
      last.isFresh = true;
    }
    return last.value;
  };
  return usePolled(read, [api, agent?.name, agent?.workers > 0]);
}

function NoAgent({ agents, name, problem }) {
  if (!agents && problem) return html`<${Empty} title="Reconnecting…"><p>${problem}</p><//>`;
  if (agents?.length === 0) {
    return html`<${Empty} title="No agent yet">
      <p>Start a worker with <code>runwire worker langgraph.json</code>, and its agents show here.</p>
    <//>`;
  }
  if (!agents || !name) return html`<p class="empty muted">Loading…</p>`;
  return html`<${Empty} title="No such agent"><p>No worker has served <code>${name}</code>. <a href="#">See the agents</a></p><//>`;
}
