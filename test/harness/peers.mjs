// peers.mjs NAME: gives the JSON on standard input to a standard's own library, and prints what that makes of it.
import { json } from "node:stream/consumers";

const peers = {
  async cloudevents(request) {
    const { HTTP } = await import("cloudevents");
    const event = HTTP.toEvent(request);
    event.validate();
    return event;
  },

  async openapi(document) {
    const { Validator } = await import("@seriousme/openapi-schema-validator");
    const validator = new Validator();
    return { ...await validator.validate(document), version: validator.version };
  },
};

console.log(JSON.stringify(await peers[process.argv[2]](await json(process.stdin))));
