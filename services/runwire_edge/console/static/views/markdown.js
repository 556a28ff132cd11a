// Markdown. HTML in it is shown as text, and an image becomes a link, so nothing loads by itself.
// A definition such as "[1]: URL" stays as written too: it is how models list their sources.
import { html, memo, useLayoutEffect, useRef } from "../vendor/preact.js";
import { DOMPurify, Marked, hljs } from "../vendor/text.js";

const LONGEST_HIGHLIGHTED = 20_000;
// A block that grows takes at most a tenth of the time to draw.
const REST = 10;

const marked = new Marked({
  breaks: true,
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    def: () => undefined,
    // One tilde is a range, as in "3~5". False leaves the text to the usual rule.
    del: (source) => (source.startsWith("~~") ? false : undefined),
  },
  renderer: {
    image({ href, text }) {
      const label = `Image: ${text || href.slice(0, 80)}`;
      const tokens = [{ type: "text", raw: label, text: label }];
      return this.link({ type: "link", raw: label, href, text: label, tokens });
    },
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    code({ text, lang }) {
      const language = lang?.split(" ")[0] ?? "";
      if (!hljs.getLanguage(language) || text.length > LONGEST_HIGHLIGHTED) return false;
      return `<pre><code>${hljs.highlight(text, { language }).value}</code></pre>`;
    },
  },
});

const ALLOWED = {
  ALLOWED_TAGS:
    `a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong table tbody td
    th thead tr ul`.split(/\s+/),
  ALLOWED_ATTR: ["align", "class", "href", "start", "title"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
  RETURN_DOM_FRAGMENT: true,
};

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  if (node.tagName === "A") Object.assign(node, { target: "_blank", rel: "noopener noreferrer" });
});

/** While text streams, only its last block is drawn again. */
const Block = memo(
  ({ token }) => {
    const element = useRef();
    const restUntil = useRef(0);
    useLayoutEffect(() => {
      const draw = () => {
        const began = performance.now();
        element.current.replaceChildren(DOMPurify.sanitize(marked.parser([token]), ALLOWED));
        restUntil.current = began + REST * (performance.now() - began);
      };
      const wait = restUntil.current - performance.now();
      if (wait <= 0) return draw();
      const timer = setTimeout(draw, wait);
      return () => clearTimeout(timer);
    });
    return html`<div ref=${element} dir=${token.type === "code" ? "ltr" : "auto"} />`;
  },
  (old, next) => old.token.raw === next.token.raw,
);

export const Markdown = memo(({ text }) => {
  let tokens;
  try {
    tokens = marked.lexer(text);
  } catch {
    // Nesting that is deep enough overflows the parser's stack.
    return html`<p class="plain">${text}</p>`;
  }
  const blocks = tokens.filter(({ type }) => type !== "space");
  return html`<div class="markdown">${blocks.map((token) => html`<${Block} token=${token} />`)}</div>`;
});
