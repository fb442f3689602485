"""Thunderbird without a display, driven through Marionette."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from marionette_driver.marionette import Marionette
from webservers import free_port, running

from readers.drivers import Items, Reader

POLL = Path(__file__).with_name("thunderbird.js").read_text()

CALLS_HOME = [
    "app.update.auto",
    "browser.region.update.enabled",
    "browser.safebrowsing.blockedURIs.enabled",
    "browser.safebrowsing.downloads.enabled",
    "browser.safebrowsing.malware.enabled",
    "browser.safebrowsing.phishing.enabled",
    "browser.search.update",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "datareporting.usage.uploadEnabled",
    "dom.push.connection.enabled",
    "extensions.blocklist.enabled",
    "extensions.getAddons.cache.enabled",
    "extensions.systemAddon.update.enabled",
    "extensions.update.enabled",
    "mail.inappnotifications.enabled",
    "mailnews.start_page.enabled",
    "media.gmp-manager.updateEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "toolkit.telemetry.unified",
]
PREFERENCES = dict.fromkeys(CALLS_HOME, False) | {
    "browser.region.network.url": "",
    "datareporting.policy.firstRunURL": "",
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.chrome.site_icons": False,
    "mail.biff.play_sound": False,
    "mail.biff.show_alert": False,
    "mail.provider.suppress_dialog_on_startup": True,
    "mailnews.database.global.indexer.enabled": False,
    # With only a loopback interface it would count as offline.
    "offline.autoDetect": False,
    # It forgets an item that the feed has lacked for a day, and stores it again if it returns. So that day passes at once.
    "rss.invalid_item_purge_delay_days": 0,
}


@contextmanager
def started(folder: Path) -> Iterator[Marionette]:
    """Call it within `loopback_only`, in case a new version has a call home that is not turned off here."""
    port = free_port()
    preferences = PREFERENCES | {"marionette.port": port}
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items()]
    (folder / "user.js").write_text("".join(lines))
    # Only with the first of these does it take another `services.settings.server`.
    command = ["MOZ_DISABLE_NONLOCAL_CONNECTIONS=1", "MOZ_CRASHREPORTER_DISABLE=1", "thunderbird", "--headless"]
    command += ["--no-remote", "--profile", str(folder), "--marionette", "--remote-allow-system-access"]
    with running("env", command, port, folder / "thunderbird.log"):
        marionette = Marionette("127.0.0.1", port)
        marionette.start_session({"timeouts": {"script": 120_000}})
        marionette.set_context("chrome")
        yield marionette
        marionette.delete_session()


class Thunderbird(Reader):
    """Its only validator is the date, and on its first poll it sends 1 January 2000."""

    takes_edits = False

    def __init__(self, folder: Path, url: str, marionette: Marionette) -> None:
        self.marionette = marionette
        super().__init__(folder, url)

    def subscribe(self) -> None:
        """Subscribing fetches the feed, so that is left to the first poll."""
        self.mail_folder = ""
        self.messages: list[str] = []

    def poll(self) -> None:
        self.mail_folder, self.messages = self.marionette.execute_script(POLL, [self.url, self.mail_folder])

    def items(self) -> Items:
        id_and_text = re.compile(r"Message-Id: <(.*?)@.*<body.*?>\s*(.*?)\s*</body>", re.DOTALL)
        return sorted(id_and_text.findall(message)[0] for message in self.messages)
