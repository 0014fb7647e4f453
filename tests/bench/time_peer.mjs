const WARM_UP = 500;

/**
 * @param {() => Promise<string | undefined>} run
 * @param {number} runs
 */
async function timeRuns(run, runs) {
  const samples = [];
  while (samples.length < runs) {
    const start = performance.now();
    if ((await run())?.trim() !== "hello") throw new Error("the SDK did not get the output");
    samples.push((performance.now() - start) / 1000);
  }
  return samples;
}

/**
 * Prints what e2b_peer.py does.
 * @param {() => Promise<string | undefined>} run gives the output of `echo hello`
 * @param {number} count
 */
export async function report(run, count) {
  await timeRuns(run, WARM_UP);
  const before = process.cpuUsage();
  const samples = await timeRuns(run, count);
  const { user, system } = process.cpuUsage(before);
  console.log((user + system) / 1e6 / samples.length, samples.join(" "));
}
