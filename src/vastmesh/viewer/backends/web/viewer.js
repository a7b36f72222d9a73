// The page: a picture, the panels around it, and what passes between them and Python (page.py).

const LARGEST_SIDE_PX = 8192;
const SIDEBAR_FROM_PX = 720; // as in the style sheet
const TOAST_MS = 2500;

class Viewer {
  #screen = new Screen();
  #header = {};
  #headerAt = 0;
  #isStopped = false;

  // Its shadow root keeps a notebook's styles out, and its own in.
  constructor(host, { transmit, ownsPage }) {
    const link = new Link(transmit, (isBusy) => places.status.classList.toggle("busy", isBusy));
    Object.assign(this, { host, transmit, ownsPage, link });
    const { canvas, marks } = this.#screen;
    const places = {
      toolbar: element("div", { class: "toolbar" }),
      status: element("div", { class: "status" }),
      notice: element("div", { class: "notices", role: "status" }),
      card: element("div", { class: "cards", "aria-live": "polite" }),
      sidebar: element("aside", { "aria-label": "Controls" }),
    };
    this.sidebar = places.sidebar;
    this.switch = element("button", { class: "switch" }, "Controls");
    this.switch.onclick = () => this.#showSidebar(this.sidebar.hidden);
    this.toast = element("p", { class: "toast", role: "status" });
    this.curtain = element("p", { class: "curtain", role: "status" });
    const top = element("div", { class: "top" }, places.status, places.toolbar, this.switch);
    const over = element("div", { class: "over" }, top, places.notice, this.toast, places.card);
    this.stage = element("div", { class: "stage" }, canvas, marks, over, this.curtain);
    const layout = element("div", { class: "layout" }, this.stage, this.sidebar);
    const root = host.attachShadow({ mode: "open" });
    root.append(element("style", {}, STYLE), element("div", { class: "frame" }, layout));

    this.panels = new Panels(places, this.link, (text) => this.#copy(text));
    this.sizes = new ResizeObserver(() => this.sendSize());
    this.#showSidebar(false);
    listenToPointers(canvas, this.link, () => ownsPage || root.activeElement !== null);
    listenToKeys(ownsPage ? document : root, this.link);
  }

  start() {
    this.sizes.observe(this.stage);
    if (!this.ownsPage) return;
    this.#screen.canvas.focus({ focusVisible: false });
    addEventListener("resize", () => this.sendSize()); // A move to a denser screen changes no length.
  }

  stop() {
    this.#isStopped = true;
    this.sizes.disconnect();
  }

  cover(text) {
    this.curtain.textContent = text;
  }

  sendSize() {
    if (!this.host.clientWidth) return;
    if (!this.hasSize) this.#showSidebar(this.host.clientWidth >= SIDEBAR_FROM_PX);
    this.hasSize = true;
    const { width, height } = this.stage.getBoundingClientRect();
    const ratio = Math.min(devicePixelRatio, 8, LARGEST_SIDE_PX / Math.max(width, height));
    const size = [width, height].map((side) => Math.max(Math.round(side * ratio), 1));
    this.link.merge({ event_type: "resize", size, ratio });
  }

  // Takes a header, or the bytes that the last header announced.
  receive(data) {
    if (typeof data === "string") this.#takeHeader(JSON.parse(data));
    else if (this.#header.download) this.#download(this.#header.download, data);
    else this.#takeImage(data);
  }

  #takeHeader(header) {
    this.#header = header;
    if (header.taken) this.link.answered(header.taken);
    if (header.title && this.ownsPage) document.title = `${header.title} - vastmesh`;
    this.panels.update(header);
    if (header.marks && !header.image) this.#screen.show(header);
    if (header.copy) this.#copy(header.copy);
    if (header.reveal) {
      this.#showSidebar(true);
      this.panels.reveal(header.reveal);
    }
    this.#headerAt = performance.now();
  }

  async #takeImage(bytes) {
    const seconds = (performance.now() - this.#headerAt) / 1000;
    await this.#screen.show(this.#header, bytes);
    if (this.#isStopped) return;
    this.cover("");
    this.transmit({ event_type: "shown", seconds });
  }

  #download(name, bytes) {
    const href = URL.createObjectURL(new Blob([bytes], { type: "image/png" }));
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  async #copy(text) {
    clearTimeout(this.toastTimer);
    let showMs = TOAST_MS;
    try {
      await navigator.clipboard.writeText(text);
      this.toast.textContent = "Copied";
    } catch {
      this.toast.textContent = `The browser refused the clipboard. Select this: ${text}`;
      showMs *= 10;
    }
    this.toastTimer = setTimeout(() => (this.toast.textContent = ""), showMs);
  }

  #showSidebar(isShown) {
    this.sidebar.hidden = !isShown;
    this.switch.ariaExpanded = isShown;
  }
}
