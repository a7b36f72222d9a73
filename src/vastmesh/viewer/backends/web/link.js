// Sends events, and merges motion while the viewer is behind, so that input never piles up.

const MOST_UNANSWERED = 8;
const BUSY_AFTER_MS = 500;

class Link {
  sent = 0;
  taken = 0;
  #held = new Map();
  #busyTimer = null;

  // `showBusy` is told whether an event has waited long, as it does while shaders compile.
  constructor(transmit, showBusy) {
    Object.assign(this, { transmit, showBusy });
  }

  get isIdle() {
    return this.taken >= this.sent && !this.#held.size;
  }

  // For an event that counts by itself, such as a click. What was held goes first.
  send(event) {
    this.#flush();
    this.#transmit(event);
  }

  // For an event that a later one of its kind replaces. Turns of the wheel add up.
  merge(event) {
    const kind = event.id ?? event.event_type;
    if (event.dy) event.dy += this.#held.get(kind)?.dy ?? 0;
    this.#held.set(kind, event);
    this.#flushIfRoom();
  }

  answered(taken) {
    this.taken = taken;
    clearTimeout(this.#busyTimer);
    this.#busyTimer = null;
    this.showBusy(false);
    this.#flushIfRoom();
    if (this.sent > taken) this.#awaitAnswer();
  }

  #awaitAnswer() {
    this.#busyTimer ??= setTimeout(() => this.showBusy(true), BUSY_AFTER_MS);
  }

  #flushIfRoom() {
    if (this.sent - this.taken < MOST_UNANSWERED) this.#flush();
  }

  #flush() {
    for (const event of this.#held.values()) this.#transmit(event);
    this.#held.clear();
  }

  #transmit(event) {
    this.sent++;
    this.#awaitAnswer();
    this.transmit(event);
  }
}
