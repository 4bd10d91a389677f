// Spends 0.4 s in a function that the engine compiles.
function hot(seed) {
  for (let step = 0; step < 1e6; step++) seed = (seed * 31 + step) | 0;
  return seed;
}

let seed = 1;
for (const start = process.cpuUsage(); process.cpuUsage(start).user < 4e5; ) seed = hot(seed);
