// What the browser keeps between visits. Any page on this port can read it.

/** A browser may refuse storage; then things are kept until the page closes. */
const unstored = {};

export function recall(key) {
  try {
    return unstored[key] ?? localStorage.getItem(key);
  } catch {
    return null;
  }
}

export function remember(key, value) {
  try {
    localStorage.setItem(key, value);
  } catch {
    unstored[key] = value;
  }
}

export function forget(key) {
  try {
    localStorage.removeItem(key);
  } catch {
    delete unstored[key];
  }
}
