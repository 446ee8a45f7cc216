// <reach-inbox>: a bell with a live count, a person's notifications and their preferences.
// Part of Reach (Apache-2.0). Its attributes, events and CSS variables are in docs/inbox.md.
(() => {
  "use strict";
  if (customElements.get("reach-inbox")) return;

  const BESIDE_SCRIPT = document.currentScript?.src ? new URL(".", document.currentScript.src) : "/inbox/";
  const POLL_SECONDS = 15;
  const LONGEST_BACKOFF_SECONDS = 300;
  const TIMEOUT_MS = 20_000;
  const FILTERS = { all: {}, unread: { unread: true }, archived: { archived: true } };

  const LABELS = {
    title: "Notifications",
    bell: "Notifications, {count} unread",
    announcement: "Unread notifications: {count}",
    all: "All",
    unread: "Unread",
    archived: "Archived",
    markRead: "Mark as read",
    markAllRead: "Mark all as read",
    archive: "Archive",
    open: "Open",
    showMore: "Show more",
    showLess: "Show less",
    loadMore: "Load more",
    loading: "Loading…",
    empty: "You’re all caught up",
    emptyArchive: "Nothing is archived",
    loadFailed: "Could not load this.",
    saveFailed: "That was not saved. Please try again.",
    expired: "Your session has expired. Reload the page to continue.",
    retry: "Try again",
    preferences: "Preferences",
    noPreferences: "There is nothing to choose",
    required: "Always on",
    blocked: "Unavailable",
    back: "Back",
    close: "Close",
    inbox: "In the app",
    email: "Email",
    sms: "Text message",
    chat: "Chat",
    webhook: "Webhook",
  };

  const ICONS = {
    bell: "M5 17h14l-1.5-2.5V10a5.5 5.5 0 0 0-11 0v4.5zM10 20.5h4M12 3v1.5",
    check: "M5 12.5l4.5 4.5L19 7.5",
    archive: "M4 5h16v4H4zM5.5 9v10h13V9M10 13h4",
    sliders: "M4 8h9M17 8h3M4 16h3M11 16h9M13 8a2 2 0 1 0 4 0a2 2 0 1 0-4 0M7 16a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
    back: "M14.5 6l-6 6l6 6",
    close: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  };

  const palette = (scheme, background, text, muted, border, accent, onAccent, danger) => `
    color-scheme: ${scheme};
    --_background: var(--reach-background, ${background});
    --_text: var(--reach-text, ${text});
    --_muted: var(--reach-muted, ${muted});
    --_border: var(--reach-border, ${border});
    --_accent: var(--reach-accent, ${accent});
    --_on-accent: var(--reach-on-accent, ${onAccent});
    --_danger: var(--reach-danger, ${danger});`;
  const LIGHT = palette("light", "#fff", "#171a21", "#5d6575", "#e3e5ea", "#4f46e5", "#fff", "#bb2438");
  const DARK = palette("dark", "#1b1f28", "#e9ebf0", "#a0a8b8", "#303644", "#a5abff", "#14162b", "#ff8f96");

  // A constructed sheet needs no `style-src` in the page's Content-Security-Policy.
  const STYLE = new CSSStyleSheet();
  STYLE.replaceSync(`
    :host { display: inline-block; vertical-align: middle; ${LIGHT} }
    :host([theme=dark]) { ${DARK} }
    @media (prefers-color-scheme: dark) { :host(:not([theme=light])) { ${DARK} } }
    :host([hidden]), [hidden] { display: none !important; }
    * { box-sizing: border-box; -webkit-tap-highlight-color: transparent; }
    h2, p, ul, fieldset, legend { margin: 0; padding: 0; border: 0; }
    svg { width: 20px; height: 20px; fill: none; stroke: currentColor; stroke-width: 1.7; stroke-linecap: round; stroke-linejoin: round; }
    button { padding: 0; border: 0; border-radius: 8px; background: none; color: inherit; font: inherit; cursor: pointer; }
    :focus-visible { outline: 2px solid var(--_accent); outline-offset: 1px; }
    [tabindex="-1"]:focus-visible { outline: none; }
    .unseen { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); white-space: nowrap; }
    .icon { display: grid; place-items: center; flex: none; width: 32px; height: 32px; color: var(--_muted); }
    .icon:hover, .bell:hover, .bell[aria-expanded=true], .more:hover { background: #8882; }
    .link { color: var(--_accent); font-size: 13px; font-weight: 500; border-radius: 4px; }
    .link:hover { text-decoration: underline; }

    .bell { position: relative; display: grid; place-items: center; width: 44px; height: 44px; border-radius: 50%; }
    .bell svg { width: 26px; height: 26px; }
    .badge { position: absolute; top: 2px; inset-inline-start: 23px; min-width: 18px; padding: 0 5px; border-radius: 9px;
      background: var(--reach-badge, #d92d43); color: #fff; font: 600 11px/18px system-ui, sans-serif; }

    .panel { position: fixed; inset: auto; z-index: 1000; display: flex; flex-direction: column; margin: 0; padding: 0; overflow: hidden;
      width: min(var(--reach-width, 400px), 100% - 16px); border: 1px solid var(--_border); border-radius: var(--reach-radius, 14px);
      background: var(--_background); color: var(--_text); box-shadow: 0 16px 48px #0003, 0 2px 6px #0001;
      font-family: var(--reach-font, inherit); font-size: 14px; font-weight: 400; line-height: 1.45; text-align: start; white-space: normal; }
    header { display: flex; align-items: center; gap: 2px; padding-block: 10px; padding-inline: 18px 10px; }
    h2 { flex: 1; font-size: 16px; font-weight: 650; }
    .back { margin-inline: -10px 2px; }
    .back:dir(rtl) svg { scale: -1 1; }
    .tools { display: flex; flex-wrap: wrap; align-items: center; gap: 0 16px; padding: 0 18px; }
    .filter { padding: 6px 0 9px; border-radius: 0; color: var(--_muted); font-weight: 500; border-bottom: 2px solid transparent; }
    .filter[aria-pressed=true] { color: var(--_text); border-color: var(--_accent); }
    .tools .link { margin-inline-start: auto; padding: 6px 0 10px; }
    .content { overflow-y: auto; overscroll-behavior: contain; border-top: 1px solid var(--_border); }
    .problem { padding: 10px 18px; border-top: 1px solid var(--_border); color: var(--_danger); font-size: 13px; }
    .problem:empty { padding: 0; border: 0; }
    .notice { display: grid; justify-items: center; gap: 10px; padding: 44px 24px; color: var(--_muted); text-align: center; }
    .notice svg { width: 48px; height: 48px; padding: 11px; border-radius: 50%; background: #8882; }
    .more { width: 100%; padding: 12px; border-top: 1px solid var(--_border); border-radius: 0; outline-offset: -3px; }

    li { position: relative; display: flex; align-items: start; padding-block: 12px; padding-inline: 32px 10px; }
    li + li, fieldset + fieldset { border-top: 1px solid var(--_border); }
    li.unread { background: color-mix(in srgb, var(--_accent) 6%, transparent); }
    li.unread::before { content: ""; position: absolute; top: 18px; inset-inline-start: 15px; border: 4px solid var(--_accent); border-radius: 50%; }
    li:has(a):hover { background: #8881; }
    li button { position: relative; }
    .actions { display: flex; margin-block: -5px; }
    li .icon svg { width: 18px; height: 18px; }
    .text { flex: 1; min-width: 0; padding-inline-end: 6px; overflow-wrap: anywhere; }
    .subject { color: inherit; font-weight: 500; text-decoration: none; }
    .unread .subject { font-weight: 650; }
    a.subject::after { content: ""; position: absolute; inset: 0; }
    .body { color: var(--_muted); white-space: pre-line; }
    .body:first-child { color: inherit; }
    .body.short { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 3; overflow: hidden; }
    time { display: block; margin-top: 4px; color: var(--_muted); font-size: 12px; }

    fieldset { min-width: 0; padding: 14px 18px 8px; }
    legend { float: inline-start; width: 100%; margin-bottom: 2px; font-weight: 650; overflow-wrap: anywhere; }
    label { clear: both; display: flex; align-items: center; gap: 10px; min-height: 36px; }
    label span { flex: 1; }
    label small { color: var(--_muted); font-size: 12px; }
    input { appearance: none; flex: none; width: 36px; height: 20px; margin: 0; padding: 2px; border-radius: 10px; background: #858c9b; cursor: pointer; }
    input::before { content: ""; display: block; width: 16px; height: 16px; border-radius: 50%; background: #fff; }
    input:checked { background: var(--_accent); }
    input:checked::before { margin-inline-start: 16px; background: var(--_on-accent); }
    input:disabled { opacity: .45; cursor: default; }

    @media (prefers-reduced-motion: no-preference) { input::before { transition: margin .12s; } }
    @media (pointer: coarse) {
      .icon { width: 44px; height: 44px; }
      .actions { flex-direction: column; margin-block: -10px; }
      header { padding-block: 4px; }
      label, .tools button { min-height: 44px; }
    }
    @media (forced-colors: active) {
      input { appearance: auto; }
      input::before { display: none; }
      .filter[aria-pressed=false] { border: 0; }
    }`);

  /** An element. Strings among the children become text nodes, so content is never markup. */
  function element(tag, properties = {}, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(properties)) {
      if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
      else made.setAttribute(name, value);
    }
    made.append(...children.filter(Boolean));
    return made;
  }

  function icon(name) {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    svg.setAttribute("viewBox", "0 0 24 24");
    svg.setAttribute("aria-hidden", "true");
    path.setAttribute("d", ICONS[name]);
    svg.append(path);
    return svg;
  }

  /** A screen reader may speak again whatever is written again. */
  function setText(node, text) {
    if (node.textContent !== text) node.textContent = text;
  }

  function safeLink(url) {
    if (!/^(https?:\/\/|\/(?![/\\]))[^\x00-\x1f]*$/i.test(url ?? "")) return null;
    try {
      const link = new URL(url, location.href);
      return ["http:", "https:"].includes(link.protocol) ? link.href : null;
    } catch {
      return null;
    }
  }

  function relativeTime(time, locale) {
    const format = new Intl.RelativeTimeFormat(locale, { numeric: "auto" });
    const minutes = Math.floor((Date.now() - time) / 60_000);
    if (minutes < 1) return format.format(0, "second");
    if (minutes < 60) return format.format(-minutes, "minute");
    if (minutes < 24 * 60) return format.format(-Math.floor(minutes / 60), "hour");
    const midnight = (moment) => new Date(moment).setHours(0, 0, 0, 0);
    const days = Math.round((midnight(Date.now()) - midnight(time)) / 86_400_000);
    return days < 7 ? format.format(-days, "day") : new Date(time).toLocaleDateString(locale, { dateStyle: "medium" });
  }

  class Refused extends Error {
    constructor(status) {
      super(`The inbox request was answered with ${status}.`);
      this.status = status;
    }
  }

  /** One person's token, and all that was fetched with it. Another person gets another session. */
  class Session {
    recipient = null;
    unread = null;
    items = null;
    hasMore = false;
    topics = null;
    loadFailed = false;
    saveFailed = false;
    expired = false;
    /** Raised by whatever makes the replies that are on their way out of date. */
    version = 0;
    fetching = 0;
    saving = Promise.resolve();
    unsaved = 0;
    #renewal = null;

    constructor({ base, token, getToken, onOtherPerson }) {
      Object.assign(this, { base, token, getToken, onOtherPerson });
    }

    async request(path, body) {
      const token = this.token;
      try {
        if (token) return await this.#send(token, path, body);
      } catch (error) {
        if (error.status !== 401 || !this.getToken) throw error;
      }
      if (token === this.token) await (this.#renewal ??= this.#renew().finally(() => (this.#renewal = null)));
      return this.#send(this.token, path, body);
    }

    /** Someone else may have signed in meanwhile, and must not inherit this list or a click on it. */
    async #renew() {
      let timer;
      const late = new Promise((_, reject) => (timer = setTimeout(reject, TIMEOUT_MS, new Refused(408))));
      const token = await Promise.race([this.getToken(), late]).finally(() => clearTimeout(timer));
      if (!token) throw new Refused(401);
      if (this.items || this.topics || this.recipient) {
        const { recipient } = await this.#send(token, "items?limit=1");
        if (recipient !== this.recipient) {
          this.onOtherPerson(token);
          throw new Refused(409);
        }
      }
      this.token = token;
    }

    async #send(token, path, body) {
      const reply = await fetch(this.base + path, {
        method: body ? "POST" : "GET",
        headers: { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) },
        body: body && JSON.stringify(body),
        credentials: "omit",
        keepalive: Boolean(body), // a click on a link marks its item while the page is left
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      if (!reply.ok) throw new Refused(reply.status);
      return reply.json();
    }

    /** Takes a fresh first page, and keeps the older items that were loaded if they join it. */
    takeFirstPage({ recipient, items, has_more }) {
      const joint = has_more ? (this.items ?? []).findIndex((item) => item.id === items.at(-1).id) : -1;
      const older = joint < 0 ? [] : this.items.slice(joint + 1);
      if (!older.length) this.hasMore = has_more;
      this.recipient = recipient;
      this.items = [...items, ...older];
    }
  }

  class ReachInbox extends HTMLElement {
    static observedAttributes = ["token", "token-url", "base-url", "poll-seconds", "labels", "lang"];

    #session = null;
    #getToken = null;
    #labels = {};
    #view = "list";
    #filter = "all";
    #isOpen = false;
    #failures = 0;
    #refusedTokens = 0;
    #reportedUnread = null;
    #timer = 0;
    #listening = null;
    #parts = {};
    #labelled = [];
    #rows = new Map();
    #switches = { layout: null, inputs: [] };

    constructor() {
      super();
      this.attachShadow({ mode: "open" }).adoptedStyleSheets = [STYLE];
      this.#build();
    }

    get token() { return this.getAttribute("token"); }
    set token(token) { token ? this.setAttribute("token", token) : this.removeAttribute("token"); }
    get getToken() { return this.#getToken; }
    set getToken(getToken) {
      if (getToken === this.#getToken) return;
      this.#getToken = getToken;
      this.#start();
    }
    get labels() { return { ...LABELS, ...this.#labels }; }
    set labels(labels) { this.#labels = { ...labels }; this.#redraw(); }
    get unread() { return this.#session?.unread ?? 0; }

    connectedCallback() {
      // What a page set before this script ran would hide the accessors above.
      for (const name of ["token", "getToken", "labels"].filter((each) => Object.hasOwn(this, each))) {
        const value = this[name];
        delete this[name];
        this[name] = value;
      }
      this.#listening = new AbortController();
      const options = { signal: this.#listening.signal, capture: true, passive: true };
      const closeIfOutside = (event) => event.composedPath().includes(this) || this.close();
      document.addEventListener("pointerdown", closeIfOutside, options);
      document.addEventListener("focusin", closeIfOutside, options);
      const wake = () => this.#session?.fetching || this.refresh(); // these events come together
      document.addEventListener("visibilitychange", wake, options);
      for (const name of ["focus", "online"]) addEventListener(name, wake, { signal: options.signal });
      for (const name of ["resize", "scroll"]) addEventListener(name, () => this.#place(), options);
      this.#start();
    }

    disconnectedCallback() {
      this.#listening?.abort();
      this.#listening = null;
      this.close();
      this.#start();
    }

    attributeChangedCallback(name, before, value) {
      if (before === value) return;
      if (name === "labels") this.labels = JSON.parse(value || "{}");
      else if (name === "lang") this.#redraw();
      else if (name === "poll-seconds") this.#schedule();
      else this.#start();
    }

    open() {
      if (this.#isOpen || !this.isConnected) return;
      this.#isOpen = true;
      this.#parts.panel.hidden = false;
      this.#parts.panel.showPopover?.(); // the top layer, which no ancestor clips
      this.#place();
      this.#show("list", "all");
      this.#parts.title.focus();
    }

    close() {
      if (!this.#isOpen) return;
      const hadFocus = this.#parts.panel.contains(this.shadowRoot.activeElement);
      this.#isOpen = false;
      this.#parts.panel.hidden = true;
      if (this.isConnected) this.#parts.panel.togglePopover?.(false);
      this.#render();
      if (hadFocus) this.#parts.bell.focus();
    }

    /** Fetches what is on show: only the count while the panel is closed. */
    async refresh() {
      const session = this.#session;
      clearTimeout(this.#timer);
      if (!session || document.hidden || (session.expired && !session.getToken)) return;
      const version = ++session.version;
      const view = this.#isOpen ? this.#view : null;
      const isCurrent = () => session === this.#session && version === session.version;
      session.fetching++;
      try {
        const [reply, preferences] = await Promise.all([
          session.request(view === "list" ? this.#itemsPath() : "unread"),
          view === "preferences" && session.request("preferences"),
        ]);
        if (!isCurrent()) return;
        if (view === "list") session.takeFirstPage(reply);
        if (preferences && !session.unsaved) session.topics = preferences.topics;
        Object.assign(session, { unread: reply.unread, loadFailed: false, expired: false });
        this.#failures = this.#refusedTokens = 0;
      } catch (error) {
        if (!isCurrent()) return;
        this.#failures++;
        this.#fail(session, error, "loadFailed");
      } finally {
        session.fetching--;
      }
      this.#render();
      this.#schedule();
    }

    // Talking to the server

    /** Forgets everything, since another token may be another person's. */
    #start(token = this.token) {
      clearTimeout(this.#timer);
      const getToken = this.#getToken ?? (this.getAttribute("token-url") ? () => this.#fetchToken() : null);
      const base = String(this.getAttribute("base-url") ?? BESIDE_SCRIPT).replace(/\/?$/, "/");
      const onOtherPerson = (theirs) => session === this.#session && this.#start(theirs);
      const session = this.#listening && (token || getToken) ? new Session({ base, token, getToken, onOtherPerson }) : null;
      this.#session = session;
      this.#failures = 0;
      this.#parts.announcement.textContent = "";
      this.#redraw();
      // Not at once: the page may be about to change another attribute too.
      queueMicrotask(() => session === this.#session && this.refresh());
    }

    async #fetchToken() {
      const reply = await fetch(this.getAttribute("token-url"), { cache: "no-store", headers: { Accept: "application/json" } });
      if (!reply.ok) throw new Refused(reply.status === 403 ? 401 : reply.status);
      return (await reply.json()).token;
    }

    #schedule() {
      clearTimeout(this.#timer);
      if (!this.#session) return;
      const usual = Math.min(Math.max(Number(this.getAttribute("poll-seconds")) || POLL_SECONDS, 1), 3600);
      const seconds = Math.min(usual * 2 ** this.#failures, Math.max(usual, LONGEST_BACKOFF_SECONDS));
      // The jitter spreads out pages that were all loaded, or all failed, at one moment.
      this.#timer = setTimeout(() => this.refresh(), seconds * (800 + 400 * Math.random()));
    }

    #fail(session, error, flag) {
      if (error?.status !== 401) return void (session[flag] = true);
      if (session.expired) return;
      Object.assign(session, { expired: true, unread: null, items: null, topics: null });
      // A page that answers each event with another bad token must not spin.
      const seconds = Math.min(2 ** this.#refusedTokens++ - 1, LONGEST_BACKOFF_SECONDS);
      setTimeout(() => session === this.#session && session.expired && this.#emit("reach-token-expired"), seconds * 1000);
    }

    #itemsPath(more = {}) {
      const query = String(new URLSearchParams({ ...FILTERS[this.#filter], ...more }));
      return query ? `items?${query}` : "items";
    }

    async #loadMore() {
      const session = this.#session, filter = this.#filter, last = session.items.at(-1);
      const isCurrent = () => session === this.#session && filter === this.#filter && session.items && session.items.at(-1)?.id === last?.id;
      try {
        const page = await session.request(this.#itemsPath(last && { before: last.id }));
        if (!isCurrent()) return;
        Object.assign(session, { items: [...session.items, ...page.items], hasMore: page.has_more, loadFailed: false });
        this.#render();
        this.#rows.get(page.items[0]?.id)?.focus();
      } catch (error) {
        if (!isCurrent()) return;
        if (error?.status === 400) return this.#show("list", filter); // the last item has been deleted
        this.#fail(session, error, "loadFailed");
        this.#render();
      }
    }

    /** `action` is `read` or `archive`. Without an id it is for every item. */
    async #mark(action, id) {
      const session = this.#session;
      try {
        session.unread = (await session.request(action, id ? { ids: [id] } : { all: true })).unread;
        const isMarked = (item) => !id || item.id === id;
        for (const item of session.items?.filter(isMarked) ?? []) item.read_at ??= Date.now();
        const leaves = this.#filter === "unread" || (action === "archive" && this.#filter === "all");
        if (leaves) session.items &&= session.items.filter((item) => !isMarked(item));
        session.saveFailed = false;
      } catch (error) {
        this.#fail(session, error, "saveFailed");
      }
      if (session !== this.#session) return;
      this.#render();
      this.refresh();
    }

    /** Choices are sent one after another, so that the last click is the one that holds. */
    #choose(topic, medium, enabled) {
      const session = this.#session;
      session.unsaved++;
      session.saveFailed = false;
      session.saving = session.saving.then(async () => {
        try {
          session.topics = (await session.request("preferences", { topic, medium, enabled })).topics;
        } catch (error) {
          this.#fail(session, error, "saveFailed");
        }
        session.unsaved--;
        session.version++;
        if (session !== this.#session) return;
        this.#render();
        this.#schedule();
      });
    }

    #emit(name, detail, cancelable = false) {
      return this.dispatchEvent(new CustomEvent(name, { detail, cancelable, bubbles: true, composed: true }));
    }

    // Drawing

    #label(name, count) {
      const label = this.#labels[name] ?? LABELS[name] ?? name;
      return typeof label === "function" ? label(count) : String(label).replace("{count}", count);
    }

    #locale() {
      try {
        return Intl.getCanonicalLocales(this.closest("[lang]")?.lang || []);
      } catch {
        return [];
      }
    }

    #build() {
      const parts = this.#parts;
      const button = (label, className, onclick, image) => {
        const made = element("button", { type: "button", class: className, onclick }, image && icon(image));
        this.#labelled.push(() => (image ? (made.title = made.ariaLabel = this.#label(label)) : setText(made, this.#label(label))));
        return made;
      };
      const switchTo = (view, focus) => () => {
        this.#show(view, this.#filter);
        parts[focus].focus();
      };
      const toggle = () => (this.#isOpen ? this.close() : this.open());
      parts.filters = Object.keys(FILTERS).map((name) => [name, button(name, "filter", () => this.#show("list", name))]);
      this.shadowRoot.append(
        (parts.bell = element("button", { type: "button", class: "bell", part: "bell", "aria-haspopup": "dialog", onclick: toggle },
          icon("bell"),
          (parts.badge = element("span", { class: "badge", part: "badge", "aria-hidden": "true" })))),
        (parts.announcement = element("span", { class: "unseen", role: "status", "aria-live": "polite" })),
        (parts.panel = element("div", { class: "panel", part: "panel", role: "dialog", "aria-labelledby": "title", popover: "manual", tabindex: -1, hidden: "" },
          element("header", {},
            (parts.back = button("back", "icon back", switchTo("list", "settings"), "back")),
            (parts.title = element("h2", { id: "title", tabindex: -1 })),
            (parts.settings = button("preferences", "icon", switchTo("preferences", "back"), "sliders")),
            button("close", "icon", () => this.close(), "close")),
          (parts.tools = element("div", { class: "tools" },
            ...parts.filters.map(([, filter]) => filter),
            (parts.markAll = button("markAllRead", "link", () => this.#mark("read"))))),
          (parts.problem = element("p", { class: "problem", role: "alert" })),
          (parts.content = element("div", { class: "content" },
            (parts.list = element("ul", { role: "list" })),
            (parts.more = button("loadMore", "link more", () => this.#loadMore())),
            (parts.topics = element("div")),
            (parts.notice = element("div", { class: "notice" },
              icon("bell"),
              (parts.noticeText = element("p", { "aria-live": "polite" })),
              (parts.retry = button("retry", "link", () => this.refresh())))))))),
      );
      this.shadowRoot.addEventListener("keydown", (event) => {
        if (event.key !== "Escape" || !this.#isOpen) return;
        event.preventDefault(); // or a dialog around the bell would close too
        event.stopPropagation();
        this.close();
      });
    }

    #show(view, filter) {
      const session = this.#session;
      if (session) Object.assign(session, { loadFailed: false, saveFailed: false }, view === "list" && { items: null });
      this.#view = view;
      this.#filter = filter;
      this.#render();
      this.refresh();
    }

    /** Beside the bell, on the side with more room, and always within the window. */
    #place() {
      if (!this.#isOpen) return;
      const { bell, panel } = this.#parts, gap = 8;
      const { clientWidth } = document.documentElement, at = bell.getBoundingClientRect();
      const left = at.left > clientWidth / 2 ? at.right - panel.offsetWidth : at.left;
      const below = innerHeight - at.bottom, opensDown = below >= Math.min(at.top, 400);
      Object.assign(panel.style, {
        left: `${Math.max(gap, Math.min(left, clientWidth - panel.offsetWidth - gap))}px`,
        top: opensDown ? `${at.bottom + gap}px` : "auto",
        bottom: opensDown ? "auto" : `${innerHeight - at.top + gap}px`,
        maxHeight: `min(var(--reach-height, 560px), ${(opensDown ? below : at.top) - 2 * gap}px)`,
      });
    }

    #redraw() {
      const hadFocus = this.#parts.content.contains(this.shadowRoot.activeElement);
      this.#rows.clear();
      this.#parts.list.replaceChildren();
      this.#switches.layout = null;
      this.#render();
      if (hadFocus && this.#isOpen) this.#parts.title.focus();
    }

    /** Changes the elements in place, so that a poll moves neither the focus nor the scroll bar. */
    #render() {
      const parts = this.#parts, session = this.#session ?? {}, inList = this.#view === "list";
      const focused = this.shadowRoot.activeElement;
      const focusedRow = focused?.closest("li"), place = [...parts.list.children].indexOf(focusedRow);
      const topics = session.topics?.filter((topic) => topic.offered.length);
      const shown = inList ? session.items : topics;

      for (const write of this.#labelled) write();
      setText(parts.title, this.#label(inList ? "title" : "preferences"));
      parts.back.hidden = parts.topics.hidden = inList;
      parts.settings.hidden = parts.tools.hidden = parts.list.hidden = !inList;
      parts.markAll.hidden = !this.unread || this.#filter === "archived";
      parts.more.hidden = !(inList && shown && session.hasMore);
      for (const [name, filter] of parts.filters) filter.ariaPressed = name === this.#filter;
      this.#renderItems(session.items ?? []);
      this.#renderTopics(topics ?? [], session.unsaved);

      let notice = null;
      if (session.expired) notice = "expired";
      else if (!shown) notice = session.loadFailed ? "loadFailed" : "loading";
      else if (!shown.length) notice = !inList ? "noPreferences" : this.#filter === "archived" ? "emptyArchive" : "empty";
      parts.notice.hidden = !notice;
      parts.retry.hidden = notice !== "loadFailed";
      setText(parts.noticeText, notice ? this.#label(notice) : "");
      const problem = session.saveFailed ? "saveFailed" : session.loadFailed && shown ? "loadFailed" : null;
      setText(parts.problem, problem ? this.#label(problem) : "");

      if (this.#isOpen && focused && !(focused.isConnected && focused.getClientRects().length)) {
        const neighbour = focusedRow && (parts.list.children[place] ?? parts.list.lastElementChild);
        (neighbour ?? parts.title).focus();
      }
      this.#renderBell(session.unread ?? null);
    }

    #renderBell(unread) {
      const { bell, badge, announcement } = this.#parts, before = this.#reportedUnread;
      bell.ariaLabel = unread ? this.#label("bell", unread) : this.#label("title");
      bell.ariaExpanded = this.#isOpen;
      badge.hidden = !unread;
      setText(badge, unread > 99 ? "99+" : String(unread || ""));
      if (unread === before) return;
      this.#reportedUnread = unread;
      // The count that a page loads with is no news.
      setText(announcement, before === null || unread === null ? "" : this.#label("announcement", unread));
      this.#emit("reach-unread", { count: unread ?? 0 });
    }

    #renderItems(items) {
      const { list } = this.#parts, locale = this.#locale(), ids = new Set(items.map((item) => item.id));
      for (const [id, row] of this.#rows) {
        if (ids.has(id)) continue;
        row.remove();
        this.#rows.delete(id);
      }
      items.forEach((item, at) => {
        if (!this.#rows.has(item.id)) this.#rows.set(item.id, this.#row(item));
        const row = this.#rows.get(item.id), isUnread = item.read_at === null;
        if (list.children[at] !== row) list.insertBefore(row, list.children[at] ?? null);
        row.classList.toggle("unread", isUnread);
        for (const each of row.querySelectorAll(".if-unread")) each.hidden = !isUnread;
        setText(row.querySelector("time"), relativeTime(item.created_at, locale));
      });
    }

    #row(item) {
      const href = safeLink(item.url), time = new Date(item.created_at), id = `item-${item.id}`;
      const follow = (event) => {
        if (event.button > 1) return;
        if (row.classList.contains("unread")) this.#mark("read", item.id);
        if (!this.#emit("reach-item-click", { item: { ...item }, href }, true)) event.preventDefault();
        if (event.type === "click" && !event.ctrlKey && !event.metaKey) this.close();
      };
      const action = (label, image, route, className = "") => element("button", {
        type: "button", class: `icon ${className}`, title: this.#label(label), "aria-label": this.#label(label),
        "aria-describedby": id, onclick: () => this.#mark(route, item.id),
      }, icon(image));

      const subject = href
        ? element("a", { class: "subject", dir: "auto", href, onclick: follow, onauxclick: follow }, item.subject || this.#label("open"))
        : item.subject && element("span", { class: "subject", dir: "auto" }, item.subject);
      const isLong = item.body.length > 240 || item.body.trim().split("\n").length > 4;
      const body = element("p", { class: isLong ? "body short" : "body", dir: "auto" }, item.body.trim());
      const expand = ({ currentTarget }) => setText(currentTarget, this.#label(body.classList.toggle("short") ? "showMore" : "showLess"));
      (item.subject ? subject : body).id = id;

      const row = element("li", { part: "item", tabindex: -1 },
        element("span", { class: "unseen if-unread" }, this.#label("unread")),
        element("div", { class: "text" },
          ...(item.subject ? [subject, body] : [body, subject]),
          isLong && element("button", { type: "button", class: "link", onclick: expand }, this.#label("showMore")),
          element("time", { datetime: time.toISOString(), title: time.toLocaleString(this.#locale()) })),
        element("div", { class: "actions" },
          action("markRead", "check", "read", "if-unread"),
          !item.archived && action("archive", "archive", "archive")));
      return row;
    }

    #renderTopics(topics, unsaved) {
      const layout = JSON.stringify(topics.map(({ media, ...rest }) => rest));
      if (layout !== this.#switches.layout) {
        this.#switches = { layout, inputs: [] };
        this.#parts.topics.replaceChildren(...topics.map((topic, at) => element("fieldset", {},
          element("legend", {}, topic.title),
          ...topic.offered.map((medium) => this.#switch(topic, at, medium)))));
      }
      if (unsaved) return;
      for (const { input, at, medium } of this.#switches.inputs) input.checked = topics[at].media[medium];
    }

    #switch(topic, at, medium) {
      const fixed = topic.blocked.includes(medium) ? "blocked" : topic.required && "required";
      const input = element("input", { type: "checkbox", role: "switch", onchange: () => this.#choose(topic.topic, medium, input.checked) });
      Object.assign(input, { disabled: Boolean(fixed), checked: topic.media[medium] });
      this.#switches.inputs.push({ input, at, medium });
      return element("label", {}, element("span", {}, this.#label(medium)), fixed && element("small", {}, this.#label(fixed)), input);
    }
  }

  customElements.define("reach-inbox", ReachInbox);
})();
