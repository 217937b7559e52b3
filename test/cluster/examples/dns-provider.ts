import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** A stand-in for a DNS provider's API, on loopback. While `refusal` is set, it answers with that status. */
export async function startProvider({ onTestFinished }) {
  const token = "provider-token";
  const provider = { records: new Map(), requests: 0, writes: 0, refusal: undefined };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const id = decodeURIComponent(request.url.replace("/records/", ""));
    const answer = (status) => response.writeHead(status, { "retry-after": "600" }).end();
    provider.requests++;
    if (request.headers.authorization !== `Bearer ${token}`) return answer(401);
    if (provider.refusal) return answer(provider.refusal);
    if (request.method === "GET")
      return provider.records.has(id) ? response.end(JSON.stringify(provider.records.get(id))) : answer(404);
    provider.writes++;
    if (request.method === "DELETE") return answer(provider.records.delete(id) ? 204 : 404);
    provider.records.set(id, JSON.parse(body));
    answer(204);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const settings = { DNS_API_URL: `http://127.0.0.1:${server.address().port}`, DNS_API_TOKEN: token };
  return Object.assign(provider, { settings });
}
