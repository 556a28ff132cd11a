import { html, render } from "./vendor/preact.js";
import { App } from "./views/app.js";

render(html`<${App} />`, document.body);
