// The token is neither sent nor stored, since whoever takes the port while the daemon is down can
// answer this page and serve one of their own. Both uses are left to a key that ends when the daemon
// stops listening; see page_key.rs.

import { forget, recall, remember } from "./storage.js";

const encode = (text) => new TextEncoder().encode(text);

/** An earlier release stored it. */
let token = recall("token");
forget("token");
/** Where the daemon listens, as we first heard. */
let address = null;

export const holdToken = (text) => void (token = text);
export const hasToken = () => Boolean(token);
export const pageKey = () => recall("page-key") ?? "";

/** Without the token, as after a reload, the stored key must do. */
export async function renewKey(signal) {
  if (!token) return;
  if (!crypto.subtle) {
    const why = "The browser lets the page use its token only at 127.0.0.1 or over TLS";
    throw Object.assign(new Error(why), { status: 403 });
  }
  const listener = await (await fetch("page/listener", { signal })).json();
  address ??= listener.address;
  const key = await crypto.subtle.importKey("raw", encode(token), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const signed = await crypto.subtle.sign("HMAC", key, encode(`${address}\n${listener.nonce}`));
  remember("page-key", Array.from(new Uint8Array(signed), (byte) => byte.toString(16).padStart(2, "0")).join(""));
}
