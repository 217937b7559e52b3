// For `node --require`. Refuses each connection beyond this machine, before it is made.
const { Socket } = process.getBuiltinModule("node:net");
const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const host = typeof first === "object" ? first.host : typeof second === "string" ? second : undefined;
  if (host && host !== "127.0.0.1") throw new Error(`${host} is not loopback`);
  return connect.apply(this, args);
};
