// Loading this puts the process behind a slow link that has no IPv6: `dual.test` has both loopback addresses, a
// connection to the IPv4 one takes 700 ms, and one to the IPv6 one fails at once.
import dns from "node:dns";
import { constants } from "node:os";

const { lookup } = dns;
const BOTH = [
  { address: "127.0.0.1", family: 4 },
  { address: "::1", family: 6 },
];
dns.lookup = (host, options, done) =>
  host === "dual.test" ? process.nextTick(done, null, BOTH) : lookup(host, options, done);

const { prototype } = process.binding("tcp_wrap").TCP;
const { connect } = prototype;
prototype.connect = function (...args) {
  setTimeout(() => connect.apply(this, args), 700);
  return 0;
};
prototype.connect6 = () => -constants.errno.ENETUNREACH;
