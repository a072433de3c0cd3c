// Bundles the portal and writes portal_files.cpp, which the server is linked with. `make server` runs a copy of this
// file in a folder of its own, beside the two packages that it needs, with the path of portal/ as its argument.

import { readFileSync, writeFileSync } from "node:fs";
import { basename, extname, join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const portal = resolve(process.argv[2]);
const TYPES = { ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8" };

const { outputFiles } = buildSync({
  entryPoints: [join(portal, "src/main.tsx")],
  nodePaths: [resolve("node_modules")],
  entryNames: "[name]-[hash]",
  outdir: ".",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  banner: { js: `/*! Includes Preact.\n${readFileSync("node_modules/preact/LICENSE", "utf8")}*/` },
  write: false,
});

const literal = (bytes) => `"${Buffer.from(bytes).toString("hex").replace(/../g, "\\x$&")}"sv`;
let page = readFileSync(join(portal, "index.html"), "utf8");
const files = outputFiles.map(({ path, contents }) => {
  page = page.replace(`main${extname(path)}`, basename(path));
  return `{"${basename(path)}", "${TYPES[extname(path)]}", ${literal(contents)}, ${literal(gzipSync(contents, { level: 9 }))}}`;
});

writeFileSync(
  "portal_files.cpp",
  `#include "server/portal_files.h"
namespace webhooks::server {
using namespace std::string_view_literals;
constexpr PortalFile kFiles[] = {${files.join(",\n")}};
const std::span<const PortalFile> kPortalFiles = kFiles;
const std::string_view kPortalPage = ${literal(page)};
}
`,
);
