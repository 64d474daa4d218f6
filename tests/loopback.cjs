// The guard of loopback.py, for Node. Every TCP client, fetch included, connects through this one method.

const { appendFileSync } = require("node:fs");
const { Socket } = require("node:net");

function refusal(host, port) {
  const refused = process.env.LOOPBACK_REFUSED_PORTS.split(" ");
  if (/^(localhost|127\.[\d.]+|::1)$/.test(host) && !refused.includes(String(port))) return undefined;
  appendFileSync(process.env.LOOPBACK_LOG, `${host}:${port}\n`);
  return Object.assign(new Error(`a test may not reach ${host}:${port}`), { code: "ECONNREFUSED" });
}

const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const { host, port, path } = typeof first === "object" ? first : { port: first, host: second };
  const error = !path && Number(port) > 0 && refusal((typeof host === "string" && host) || "localhost", port);
  if (!error) return connect.apply(this, args);
  this.connecting = true;
  process.nextTick(() => this.destroy(error));
  return this;
};

module.exports = { refusal };
