// Makes a server that would listen on every interface take a free port of loopback, and name it.
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    console.error(`listening on http://127.0.0.1:${this.address().port}`);
  });
};
