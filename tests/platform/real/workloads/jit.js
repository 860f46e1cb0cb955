// Optimised code, garbage, regular expressions and ICU's tables, in a worker and a child too.
const { execFileSync } = require("child_process");
const { createHash } = require("crypto");
const { Worker, isMainThread, parentPort } = require("worker_threads");

function digest() {
  const words = [];
  for (let i = 0, x = 1; i < 200000; i++) {
    x = (Math.imul(x, 1103515245) + 12345) >>> 0;
    words.push(x.toString(36).replace(/[aeiou]+/g, "é"));
  }
  const sorted = words.slice(0, 5000).sort(new Intl.Collator("de").compare);
  return createHash("sha256").update(JSON.stringify([words, sorted])).digest("hex");
}

if (isMainThread) {
  const child = execFileSync(process.execPath, ["-p", "6 * 7"]).toString();
  new Worker(__filename).on("message", (theirs) => console.log(digest(), theirs, child));
} else {
  parentPort.postMessage(digest());
}
