// Bundles the console's libraries as ES modules, with their licences: node bundle.mjs FOLDER
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";

const LANGUAGES = "bash css diff go javascript json markdown python rust sql typescript xml yaml";

const MODULES = {
  "agent.js": `
    import "data:text/javascript,globalThis.__zod_globalConfig = { jitless: true }"; // No eval.
    export { RunwireAgent } from "../../clients/js/index.js";
    export { createParser } from "eventsource-parser";`,
  "preact.js": `
    export { render } from "preact";
    export { memo } from "preact/compat";
    export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
    export { html } from "htm/preact";`,
  "text.js": `
    export { Marked } from "marked";
    export { default as DOMPurify } from "dompurify";
    import hljs from "highlight.js/lib/core";
    export { hljs };
    ${LANGUAGES.split(" ")
      .map(
        (name) => `import ${name} from "highlight.js/lib/languages/${name}";
        hljs.registerLanguage("${name}", ${name});`,
      )
      .join("\n")}`,
};

const here = import.meta.dirname;
const folder = resolve(process.argv[2]);
const packages = new Map();
mkdirSync(folder, { recursive: true });
for (const [name, contents] of Object.entries(MODULES)) {
  const { metafile } = await build({
    stdin: { contents, resolveDir: here },
    absWorkingDir: here,
    nodePaths: [join(here, "node_modules")],
    outfile: join(folder, name),
    banner: { js: "// Made by `make console-libraries`. LICENSES.txt names what it holds." },
    bundle: true,
    format: "esm",
    minify: true,
    legalComments: "none",
    metafile: true,
  });
  for (const [path, { bytesInOutput }] of Object.entries(
    Object.values(metafile.outputs)[0].inputs,
  )) {
    const [root] = path.match(/.*node_modules\/(@[^/]+\/)?[^/]+/) ?? [];
    if (root && bytesInOutput) packages.set(root, [...(packages.get(root) ?? []), path]);
  }
}

const read = (...path) => readFileSync(join(here, ...path), "utf8");
const notices = [...packages].sort().map(([root, sources]) => {
  const { name, version, license } = JSON.parse(read(root, "package.json"));
  const files = readdirSync(join(here, root)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  const texts = files.map((file) => read(root, file).replaceAll("\r", "").trim());
  // A package with no such file has its terms at the head of its sources.
  const heads = files.length
    ? []
    : sources.flatMap((path) => read(path).match(/^(?:\/\/.*\n)+/) ?? []);
  return [`===== ${name} ${version}: ${license}`, ...texts, ...new Set(heads)].join("\n\n");
});
writeFileSync(join(folder, "LICENSES.txt"), `${notices.join("\n\n")}\n`);
