/**
 * The lines that `echo hello` gives. Under abx's scripts they are base64, after a pid and before the wrapper's mark.
 * @param {string} request
 */
export function output(request) {
  const id = /launch\W+(abx-\w+)/.exec(request)?.[1];
  if (id === undefined) return [{ type: "stdout", text: "hello" }];
  const mark = `\xc1${id}E000`;
  return [
    ...["#begin", btoa("7\n"), btoa("hello\n"), btoa(mark)].map((text) => ({ type: "stdout", text })),
    ...["#begin", btoa(mark)].map((text) => ({ type: "stderr", text })),
  ];
}
