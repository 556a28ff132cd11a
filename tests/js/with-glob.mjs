// The MCP conformance suite imports `globSync`, which `fs` has only from Node.js 22 on. Its server
// scenarios never call it, so on an older release this gives it an `fs` that has the name.
import fs from "node:fs";
import { register } from "node:module";

const moduleOf = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fsWithGlob = moduleOf('export * from "node:fs"; export const globSync = undefined;');
const hooks = `export function resolve(name, context, next) {
  const isSuite = name === "fs" && context.parentURL?.includes("/conformance/dist/");
  return next(isSuite ? ${JSON.stringify(fsWithGlob)} : name, context);
}`;

if (!fs.globSync) register(moduleOf(hooks));
