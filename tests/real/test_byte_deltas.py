"""Our byte deltas, decoded by the reference programs and by a real Chromium."""

import base64
import gzip
import hashlib
import json
import os
import random
import re
import shutil
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from harness import ROOT, Proxy, serving

# Debian's brotli is too old for dictionaries.
BROTLI = ROOT / "target" / "conda" / "bin" / "brotli"
# One fits any window; the others pass the strong levels' limit and zstd's 8 MB window.
SIZES = {"30KB": 30, "3MB": 3_000, "9MB": 9_000}


def charts(items: int, version: int) -> bytes:
    """Every item changes a little at every version, and one is added."""
    entries = (
        f"<item><guid>{n}</guid><title>{n * version} views</title>"
        f"<description>{random.Random(n).randbytes(470).hex()}</description></item>"
        for n in range(items + version, version, -1)
    )
    return f"<rss><channel><title>Charts</title>{''.join(entries)}</channel></rss>".encode()


def run(*command: str | Path, given: bytes) -> bytes:
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def decode(form: str, base: Path, body: bytes) -> bytes:
    digest = hashlib.sha256(base.read_bytes()).digest()
    if form == "dcz":
        assert body.startswith(b"\x5e\x2a\x4d\x18\x20\0\0\0" + digest)
        window = max(8 << 20, int(1.25 * base.stat().st_size))
        return run("zstd", "-dc", f"--memory={window}", "-D", base, given=body)
    if form == "dcb":
        assert body.startswith(b"\xffDCB" + digest)
        return run(BROTLI, "-dc", "-D", base, given=body[36:])
    return run("xdelta3", "-dc", "-s", base, given=gzip.decompress(body) if form.endswith("gzip") else body)


@pytest.mark.parametrize("size", SIZES)
def test_reference_decoders_rebuild_the_document(tmp_path: Path, size: str) -> None:
    base = tmp_path / "base"
    with serving() as origin, Proxy(tmp_path, origin.url, 'refresh = "0s"\nstale_wait = "60s"') as proxy:
        origin.body = charts(SIZES[size], 1)
        with urllib.request.urlopen(f"{proxy.url}/feed") as first:
            base.write_bytes(first.read())
        dictionary = f":{base64.b64encode(hashlib.sha256(base.read_bytes()).digest()).decode()}:"
        origin.body = charts(SIZES[size], 2)

        for form in ["vcdiff", "vcdiff, gzip", "dcz", "dcb"]:
            if form == "dcb" and size == "9MB":
                continue
            asked = (
                {"A-IM": form} if "vcdiff" in form else {"Accept-Encoding": form, "Available-Dictionary": dictionary}
            )
            request = urllib.request.Request(
                f"{proxy.url}/feed", headers=asked | {"If-None-Match": first.headers["ETag"]}
            )
            with urllib.request.urlopen(request) as answer:
                body = answer.read()
            assert (answer.headers["IM"] or answer.headers["Content-Encoding"]) == form
            assert decode(form, base, body) == origin.body
            assert len(body) * 10 < len(origin.body)


# The image keeps the page loading until the script is done, since that is when Chromium prints it.
PAGE = b"""<!doctype html><img src="/hold"><pre></pre><script>
(async () => {
  let seen;
  // A dictionary is stored some time after its answer arrives, so one round may be too early.
  for (let round = 0; round < 20 && !seen?.coding?.startsWith("dc"); round++) {
    const version = await (await fetch("/publish", {method: "POST"})).json();
    const answer = await fetch("/feed", {cache: "no-cache"});
    seen = {version, coding: answer.headers.get("content-encoding"), text: btoa(await answer.text())};
  }
  document.querySelector("pre").textContent = JSON.stringify(seen);
})().finally(() => fetch("/done", {method: "POST"}));
</script>"""


class Site(BaseHTTPRequestHandler):
    version = 0
    done = threading.Event()

    def answer(self, media_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Cache-Control", "max-age=3600")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if self.path == "/feed":
            return self.answer("application/rss+xml", charts(30, Site.version))
        if self.path == "/hold":
            Site.done.wait(50)
        self.answer("text/html", PAGE)

    def do_POST(self) -> None:
        if self.path == "/done":
            Site.done.set()
        else:
            Site.version += 1
        self.answer("application/json", str(Site.version).encode())


def test_chromium_revalidates_with_its_copy_as_the_dictionary(tmp_path: Path) -> None:
    chromium = shutil.which("chromium")
    assert chromium
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        with Proxy(tmp_path, f"http://127.0.0.1:{site.server_port}") as proxy:
            flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
            flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
            command = [chromium, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", proxy.url]
            shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        site.shutdown()

    printed = re.search(r"<pre>(.+)</pre>", shown)
    assert printed, shown
    seen = json.loads(printed[1])
    assert seen["coding"] in ("dcz", "dcb")
    assert base64.b64decode(seen["text"]) == charts(30, seen["version"])
