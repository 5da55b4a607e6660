// Adds what the server can't: local times, values on hover, copying, and live updates.

const language = document.documentElement.lang;
document.documentElement.classList.add("has-script");

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const timeStyles = {
  minute: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  clock: { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
  full: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" },
};

/** @type {(millis: number, style: string) => string} */
function showTime(millis, style) {
  if (style !== "age") return new Date(millis).toLocaleString(language, timeStyles[style]);
  const minutes = Math.max(0, (Date.now() - millis) / 60000);
  const relative = new Intl.RelativeTimeFormat(language, { style: "short", numeric: "auto" });
  if (minutes < 1) return relative.format(0, "second");
  if (minutes < 90) return relative.format(-Math.round(minutes), "minute");
  if (minutes < 48 * 60) return relative.format(-Math.round(minutes / 60), "hour");
  return relative.format(-Math.round(minutes / 1440), "day");
}

/** @type {() => void} */
function localiseTimes() {
  for (const element of document.querySelectorAll("[data-time]")) {
    const text = showTime(Number(element.getAttribute("data-time")), element.getAttribute("data-style") ?? "full");
    if (element.textContent !== text) element.textContent = text;
  }
}

/** @type {(event: Event, selector: string) => HTMLElement | null} */
function within(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/** @typedef {[across: number, seconds: number, value: string]} Reading */

const cursor = document.createElement("div");
cursor.className = "cursor";
cursor.append(document.createElement("span"));

/** @type {(plot: HTMLElement, choose: (readings: Reading[]) => number) => void} */
function showReading(plot, choose) {
  /** @type {Reading[]} */
  const readings = JSON.parse(plot.dataset.readings ?? "[]");
  const index = Math.max(0, Math.min(readings.length - 1, choose(readings)));
  const reading = readings[index];
  if (!reading || !cursor.firstChild) return;
  cursor.firstChild.textContent = `${reading[2]} · ${showTime(reading[1] * 1000, "clock")}`;
  cursor.style.left = `${reading[0]}%`;
  cursor.classList.toggle("flipped", reading[0] > 50);
  plot.dataset.index = String(index);
  plot.append(cursor);
}

document.addEventListener("pointermove", (event) => {
  const plot = within(event, "[data-readings]");
  if (!plot) return cursor.remove();
  const box = plot.getBoundingClientRect();
  const across = ((event.clientX - box.left) / box.width) * 100;
  showReading(plot, (readings) => {
    const distances = readings.map((reading) => Math.abs(reading[0] - across));
    return distances.indexOf(Math.min(...distances));
  });
});

document.addEventListener("keydown", (event) => {
  const plot = within(event, "[data-readings]");
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (plot && move) showReading(plot, (readings) => Number(plot.dataset.index ?? readings.length) + move);
});

/** @type {(text: string) => Promise<void>} */
async function copy(text) {
  if (window.isSecureContext) return navigator.clipboard.writeText(text);
  // Plain HTTP beyond localhost has no clipboard API.
  document.addEventListener(
    "copy",
    (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    },
    { once: true },
  );
  document.execCommand("copy");
}

document.addEventListener("click", async (event) => {
  const button = within(event, "[data-copy]");
  if (!button) return;
  event.preventDefault();
  await copy(button.dataset.copy ?? "");
  button.dataset.label ??= button.textContent ?? "";
  button.textContent = document.body.dataset.copied ?? "";
  setTimeout(() => {
    button.textContent = button.dataset.label ?? "";
  }, 1500);
});

/** @type {() => void} */
function openLinkedStep() {
  const step = document.getElementById(location.hash.slice(1));
  if (step instanceof HTMLDetailsElement) step.open = true;
}

/** @type {(root: Document) => Element[]} */
const liveParts = (root) => [...root.querySelectorAll("[data-live]")];

/** What the server last sent for each part, before times were made local. */
const received = new Map(liveParts(document).map((part) => [part.id, part.innerHTML]));

/** @type {(part: Element, fresh: Element) => void} */
function replacePart(part, fresh) {
  const open = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const focusedStep = focused?.matches("summary") ? focused.parentElement?.id : undefined;
  // A field keeps its node, and with it whatever is being typed.
  for (const field of part.querySelectorAll("input[id], textarea[id]")) fresh.querySelector(`#${field.id}`)?.replaceWith(field);
  part.replaceChildren(...fresh.childNodes);
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  const again = focusedStep ? document.getElementById(focusedStep)?.querySelector("summary") : document.getElementById(focused?.id ?? "");
  again?.focus({ preventScroll: true });
}

/** @type {(page: Document) => void} */
function update(page) {
  const anchor = liveParts(document).find((part) => part.getBoundingClientRect().bottom > 80 && part.clientHeight > 0);
  const top = anchor?.getBoundingClientRect().top ?? 0;
  for (const fresh of liveParts(page)) {
    const part = document.getElementById(fresh.id);
    if (!part || received.get(fresh.id) === fresh.innerHTML) continue;
    received.set(fresh.id, fresh.innerHTML);
    replacePart(part, fresh);
  }
  localiseTimes();
  if (anchor && window.scrollY > 0) window.scrollBy(0, anchor.getBoundingClientRect().top - top);
}

/** @type {(page: Document) => number} */
const pollOf = (page) => Number(page.querySelector("main")?.dataset.poll ?? 0);

/** @type {(wait: number) => Promise<void>} */
async function poll(wait) {
  let next = wait;
  if (!document.hidden) {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) }).catch(() => null);
    if (reply?.redirected) return location.reload();
    const text = reply?.ok ? await reply.text().catch(() => null) : null;
    document.getElementById("offline")?.toggleAttribute("hidden", text !== null);
    if (text !== null) {
      const page = new DOMParser().parseFromString(text, "text/html");
      update(page);
      next = pollOf(page) || wait;
    }
  }
  setTimeout(poll, next, next);
}

localiseTimes();
openLinkedStep();
window.addEventListener("hashchange", openLinkedStep);
if (pollOf(document) > 0) setTimeout(poll, pollOf(document), pollOf(document));
