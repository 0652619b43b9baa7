// Reads a JSON list of post sources. Prints, for each, the block editor's verdict and how the editor would save it.
require("global-jsdom")(undefined, { url: "https://localhost/", pretendToBeVisual: true });
window.matchMedia = () => ({ matches: false, addListener() {}, removeListener() {}, addEventListener() {} });
// The packages log each validation failure on standard output.
console.log = console.info = console.groupCollapsed = console.groupEnd = console.error;

const { parse, serialize } = require("@wordpress/blocks");
require("@wordpress/block-library").registerCoreBlocks();

const flattenBlocks = (blocks) => blocks.flatMap((block) => [block, ...flattenBlocks(block.innerBlocks)]);

const results = JSON.parse(require("node:fs").readFileSync(0, "utf8")).map((source) => {
  const blocks = parse(source);
  const invalid = flattenBlocks(blocks).filter((block) => !block.isValid || block.name === "core/missing");
  return { invalid: invalid.map((block) => block.originalContent), serialized: serialize(blocks) };
});
process.stdout.write(JSON.stringify(results), () => process.exit());
