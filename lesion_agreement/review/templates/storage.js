// One page's work in the browser. IndexedDB, because localStorage reaches the disk only seconds later.
//
// Each copy of the page has its own work, under its file's path. Chromium lets the copies see each other's.
// Firefox shares only cookies between files, so there a cookie says where the work is.

class StoredWork {
  /** `onFailure` is called when a write is lost. The page then works on from memory. */
  constructor(pageId, onFailure) {
    this.name = `lesion_agreement review 2 ${pageId}`; // 2 is the version of what is stored
    [this.place, this.cookie] = [location.pathname, `review${pageId}`];
    Object.assign(this, { onFailure, failed: false, writes: 0 });
  }

  async open() {
    try {
      const request = indexedDB.open(this.name);
      request.onupgradeneeded = () => request.result.createObjectStore("work");
      this.database = await settled(request);
    } catch {
      this.fail();
    }
  }

  /** By the place of each copy, a Map of all that it stored. Null where that lacks some of the work. */
  async read() {
    const writes = this.writes;
    try {
      const store = this.database.transaction("work").objectStore("work");
      const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(settled));
      const copies = new Map(keys.map(([place]) => [place, new Map()]));
      keys.forEach(([place, key], at) => copies.get(place).set(key, values[at]));
      return this.failed || writes !== this.writes ? null : copies;
    } catch {
      this.fail();
      return null;
    }
  }

  /** Stores all of these pairs of key and value, or none. A value of null deletes. */
  write(pairs) {
    this.writes += 1;
    try {
      const transaction = this.database.transaction("work", "readwrite", { durability: "strict" });
      transaction.onabort = () => this.fail();
      const store = transaction.objectStore("work");
      for (const [key, value] of pairs.map(([name, value]) => [[this.place, name], value]))
        value === null ? store.delete(key) : store.put(value, key);
      transaction.commit?.(); // now, so that it outlives a page that is closing
    } catch {
      this.fail();
    }
  }

  /** Where this page last had unsaved work, by the cookie. */
  get unsavedAt() {
    return new RegExp(`${this.cookie}=([^;]+)`).exec(document.cookie)?.[1];
  }

  markUnsaved(isUnsaved) {
    if (isUnsaved === Boolean(this.isUnsaved)) return;
    this.isUnsaved = isUnsaved;
    document.cookie = `${this.cookie}=${isUnsaved ? this.place : ""}; path=/; max-age=${365 * 86400}; SameSite=Strict`;
  }

  fail() {
    this.failed = true;
    this.onFailure();
  }
}

function settled(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
