// Worker threads, libuv's pool, signals, children, and WebAssembly's traps, which come as SIGSEGV.
const { Worker, isMainThread, parentPort } = require("worker_threads");
const { execFileSync } = require("child_process");
const { once } = require("events");
const { promisify } = require("util");
const zlib = require("zlib");

// (memory 1) (func (export "f") (result i32) (i32.load (i32.const -1)))
const outOfBounds = "0061736d010000000105016000017f030201000503010001070501016600000a09010700417f2802000b";

function work() {
  const { f } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(outOfBounds, "hex"))).exports;
  let sum = 0;
  for (let round = 0; round < 500; round++) {
    sum += JSON.parse(JSON.stringify(Array.from({ length: 1000 }, (_, n) => ({ n, round })))).length;
    try { f(); } catch { sum++; }
  }
  return sum;
}

async function main() {
  const theirs = once(new Worker(__filename), "message");
  const packed = promisify(zlib.deflate)(Object.keys(process.binding("natives")).join().repeat(500));
  console.log(work(), await theirs, (await packed).length, String(execFileSync("echo", ["child"])));
  for (const signal of ["SIGURG", "SIGWINCH", "SIGUSR2"]) {
    const [arrived, alive] = [once(process, signal), setTimeout(() => {}, 10000)];
    process.kill(process.pid, signal);
    console.log(await arrived, work());
    clearTimeout(alive);
  }
}

isMainThread ? main() : parentPort.postMessage(work());
