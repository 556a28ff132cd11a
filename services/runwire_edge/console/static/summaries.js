// What the server has recorded of a thread's ended runs. It is there after a copy and after expiry.

export class Summaries {
  title = "";
  isCopy = false;
  isOwn = true;
  /** By run id, oldest first. */
  runs = new Map();

  #api;
  #url;
  #cursor;

  constructor(api, threadUrl) {
    this.#api = api;
    this.#url = `${threadUrl}/summaries`;
  }

  /** Read what has ended since the last time. */
  async update() {
    let page;
    do {
      page = await this.#api.call(
        "GET",
        this.#url + (this.#cursor ? `?cursor=${this.#cursor}` : ""),
      );
      for (const run of page.runs) this.runs.set(run.runId, run);
      this.#cursor = page.cursor;
    } while (page.hasMore);
    Object.assign(this, { title: page.title, isCopy: page.isCopy, isOwn: page.isOwn });
  }

  /** Feedback is the one part that changes. */
  noteFeedback({ runId, feedback }) {
    const known = this.runs.get(runId);
    if (known && feedback) this.runs.set(runId, { ...known, feedback });
  }
}
