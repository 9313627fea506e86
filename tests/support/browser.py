"""Headless Chromium, driven through the DevTools protocol on a pair of pipes. Its keys and mouse act as a user's do."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess

# The last flag makes every name fail to resolve, so that nothing leaves the machine whatever a page does.
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--no-proxy-server",
         # Without its own pages and extensions, Chromium starts in under half the time.
         "--no-startup-window", "--disable-extensions", "--disable-component-extensions-with-background-pages",
         "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
MODIFIERS = {"Control": 2, "Shift": 8}
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "PageDown": 34, "End": 35, "Home": 36, "ArrowLeft": 37,
             "ArrowDown": 40}


class Browser:
    def __init__(self, profile):
        flags = FLAGS + [f"--user-data-dir={profile}"] + ["--no-sandbox"] * (os.geteuid() == 0)
        # Chromium reads the protocol from descriptor 3, and writes it to 4.
        self.process = subprocess.Popen(["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", PROGRAM, *flags],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                                        env=os.environ | {"HOME": str(profile)}, start_new_session=True)
        self.unread, self.events, self.serial, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1280, 900)

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 180)[0], "Chromium does not answer"
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has ended"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.serial += 1
        self.process.stdin.write(json.dumps({"id": self.serial, "method": method, "params": params, **self.session}).encode())
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.serial:
            continue
        assert "error" not in message, message
        return message["result"]

    def resize(self, width, height, mobile=False):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=mobile)

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def requests(self):
        """All that the page has asked for, itself included, even if that was then blocked."""
        urls = [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def complaints(self):
        return self.seen("Runtime.exceptionThrown") + [event for event in self.seen("Log.entryAdded")
                                                       if event["entry"]["level"] == "error"]

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map((node) => node.textContent)")

    def on(self, selector, text, function):
        """Calls a JavaScript function with the first such element that holds the text, or with undefined."""
        return self.value(f"({function})([...document.querySelectorAll({json.dumps(selector)})]"
                          f".find((node) => node.textContent.includes({json.dumps(text)})))")

    def settle(self):
        """Waits until the page has handled scrolling and drawn the result."""
        self.value("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")

    def point(self, selector, text="", end=False):
        """The place of the text's first character in such an element, or of its last; None if a user cannot see it."""
        return self.on(selector, text, """(node) => {
            if (!node) return null;
            const [text, end] = %s;
            let box = node.getBoundingClientRect();
            const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
            let at = node.textContent.indexOf(text) + (end ? text.length - 1 : 0);
            for (let piece; text && (piece = walker.nextNode()); at -= piece.length) {
              if (at >= piece.length) continue;
              const range = new Range();
              range.setStart(piece, at);
              range.setEnd(piece, at + 1);
              box = range.getBoundingClientRect();
              break;
            }
            const [x, y] = [box.left + box.width * (!text ? 0.5 : end ? 0.8 : 0.2), box.top + box.height / 2];
            return node.contains(document.elementFromPoint(x, y)) ? { x, y } : null;
        }""" % json.dumps([text, end]))

    def sees(self, selector, text=""):
        """Whether the text is on the screen, from its first character to its last."""
        return bool(self.point(selector, text) and self.point(selector, text, end=True))

    def mouse(self, kind, point, **more):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", **point, **{"button": "left", "clickCount": 1, **more})

    def click(self, selector, text="", modifier=None):
        if not self.point(selector, text):
            self.on(selector, text, '(node) => node.scrollIntoView({ block: "center" })')
            self.settle()
        point = self.point(selector, text)
        assert point, f"{selector} with {text!r} cannot be clicked"
        for kind in ("Pressed", "Released"):
            self.mouse(kind, point, modifiers=MODIFIERS.get(modifier, 0))
        self.settle()

    def drag(self, start, end):
        self.mouse("Pressed", start)
        self.mouse("Moved", end)
        self.mouse("Released", end)

    def wheel(self, point, down):
        self.mouse("Wheel", point, button="none", deltaX=0, deltaY=down)

    def press(self, *keys):
        """Presses each key, such as "a", "Enter" or "Shift+Enter"."""
        for written in keys:
            modifier, _, key = written.rpartition("+") if len(written) > 1 else ("", "", written)
            code = KEY_CODES.get(key, ord(key.upper()[0]) if key.isalnum() or key == " " else 0)
            text = "" if modifier == "Control" else {"Enter": "\r"}.get(key, key * (len(key) == 1))
            event = {"key": key, "windowsVirtualKeyCode": code, "modifiers": MODIFIERS.get(modifier, 0)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, selector, text):
        """Replaces a field's text, key by key."""
        self.click(selector)
        self.press("Control+a", *text)

    def clipboard(self):
        """What pasting gives."""
        self.value("""{ const field = document.body.appendChild(document.createElement("input"));
            field.focus({ preventScroll: true });
            window.pasted = new Promise((resolve) => field.addEventListener("paste", (event) => {
              event.preventDefault();
              resolve(event.clipboardData.getData("text/plain"));
              field.remove();
            })); null }""")
        self.press("Control+v")
        return self.value("window.pasted")

    def go(self, steps):
        """The Back button for -1, and Forward for 1."""
        history = self.call("Page.getNavigationHistory")
        self.call("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] + steps]["id"])

    def save_downloads_in(self, folder):
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
