// Timeouts that the host keeps for a node/1 module.
import { timedOut } from "./errors.mjs";

/** @import { Json } from "./wire.mjs" */

/**
 * A module may ignore a timeout. Only waiting for the module uses it up, so a slow reader cannot.
 * @param {number} seconds 0 is none
 * @returns {<T>(answer: T | Promise<T>) => Promise<T>}
 */
export function patience(seconds) {
  let leftMs = seconds * 1000;
  return async (answer) => {
    if (!seconds) return answer;

    const started = performance.now();
    let timer;
    /** @type {Promise<never>} */
    const expiry = new Promise((_, reject) => {
      timer = setTimeout(() => reject(timedOut(seconds)), Math.max(0, leftMs));
    });
    try {
      return await Promise.race([answer, expiry]);
    } finally {
      clearTimeout(timer);
      leftMs -= performance.now() - started;
    }
  };
}

/**
 * @param {AsyncIterable<Json>} chunks @param {ReturnType<typeof patience>} awaitInTime
 */
export async function* inTime(chunks, awaitInTime) {
  const source = (async function* () {
    yield* chunks;
  })();
  try {
    for (let next; !(next = await awaitInTime(source.next())).done; ) yield next.value;
  } finally {
    // Not awaited: a module that is stuck would never answer.
    source.return().catch(console.error);
  }
}
