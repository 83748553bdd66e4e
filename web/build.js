// Bundles src/ into one HTML file that needs nothing else: node build.js FILE
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const inSource = (name) => fileURLToPath(new URL(`src/${name}`, import.meta.url));

const { outputFiles } = buildSync({
  entryPoints: [inSource("main.tsx")],
  bundle: true,
  minify: true,
  target: ["chrome111", "firefox113", "safari16.4"],
  outdir: "unused",
  write: false,
  legalComments: "none",
});
const bundled = (extension) => outputFiles.find((file) => file.path.endsWith(extension)).text;

const script = bundled(".js");
const parts = { script, style: bundled(".css"), hash: createHash("sha256").update(script).digest("base64") };
const template = readFileSync(inSource("page.html"), "utf8");
writeFileSync(
  process.argv[2],
  template.replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]),
);
