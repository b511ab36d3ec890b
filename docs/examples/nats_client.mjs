// A call over plain NATS. Needs NATS_URL (see .reach/run.json), REACH_KEY
// and `npm install @nats-io/transport-node`.

import { connect, createInbox, headers } from "@nats-io/transport-node";

const AGENT = "assistant";
const connection = await connect({
  servers: process.env.NATS_URL,
  user: AGENT,
  pass: process.env.REACH_KEY,
});

async function call(tool, args) {
  // The call_id stays the same in each resend, so that a write runs at most once.
  const body = JSON.stringify({ args, call_id: crypto.randomUUID() });
  // An agent may listen only below this prefix.
  const reply = createInbox(`reach.reply.${AGENT}`);
  const inbox = connection.subscribe(reply);
  const send = (options) => connection.publish(`reach.call.${AGENT}.${tool}`, body, options);
  const again = headers();
  again.set("Reach-Resend", "1");

  let silences = 0;
  send({ reply });
  const timer = setInterval(() => {
    if (++silences < 15) send({ reply, headers: again });
    else inbox.unsubscribe();
  }, 2000);
  try {
    for await (const message of inbox) {
      if (message.data.length) return message.json();
      if (!message.headers) silences = 0; // "still at work"; with headers, "nobody listens"
    }
    throw new Error("The gateway is silent. A write may have run.");
  } finally {
    clearInterval(timer);
    inbox.unsubscribe();
  }
}

console.log(JSON.stringify(await call("days_between", { start: "2025-01-01", end: "2025-03-01" })));
await connection.close();
