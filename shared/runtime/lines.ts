/** Well above the API server's 3 MiB limit on a request, since JSON can be larger than what is stored. */
export const MAX_WATCH_LINE_BYTES = 16 * 1024 * 1024;

const NEWLINE = 0x0a;

/** Cuts a byte stream into lines. Decodes only whole lines, so a chunk may end in mid-character. */
export function lineSplitter(onLine: (line: string) => void, maxBytes = MAX_WATCH_LINE_BYTES): (chunk: Buffer) => void {
  let pending: Buffer[] = [];
  let pendingBytes = 0;
  return (chunk) => {
    for (let start = 0; start < chunk.length;) {
      const newline = chunk.indexOf(NEWLINE, start);
      const piece = chunk.subarray(start, newline < 0 ? chunk.length : newline);
      pendingBytes += piece.length;
      if (pendingBytes > maxBytes) throw new Error(`a watch line is longer than ${maxBytes} bytes`);
      pending.push(piece);
      if (newline < 0) return;
      const line = (pending.length === 1 ? piece : Buffer.concat(pending)).toString("utf8");
      pending = [];
      pendingBytes = 0;
      start = newline + 1;
      if (line.trim() !== "") onLine(line);
    }
  };
}
