"""Fetch pages and their images as a well-behaved crawler does."""

import ipaddress
import socket
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx2
from protego import Protego

from data_prep.errors import InputError
from data_prep.jobs.atomic import replacing
from data_prep.mining.annotators.base import digest, retry_after
from data_prep.mining.annotators.cache import locked
from data_prep.mining.annotators.ledger import Ledger
from data_prep.mining.sources.sites import Unavailable
from data_prep.mining.sources.source import is_url

AGENT = "megatron-gui"
MAX_BYTES, MAX_HOPS, MAX_WAIT = 32 * 2**20, 8, 120


@dataclass
class Web:
    folder: Path
    ledger: Ledger  # It keeps the pace for all workers.
    delay: float
    _rules: dict[str, Protego] = field(default_factory=dict)

    def get(self, url: str, named: str | None) -> Path:
        """The stored content. `named` is the address that the user gave, whose host alone may be a private one."""
        path = self.folder / digest(url)[:32]
        with locked(path.with_suffix(".lock")):
            if not path.exists():
                status, content = self._follow(url, named, obey=True)
                if status != 200:
                    raise Unavailable(f"{url} answered {status}")
                with replacing(path) as scratch:
                    scratch.write_bytes(content)
        return path

    def _follow(self, url: str, named: str | None, obey: bool) -> tuple[int, bytes]:
        for _ in range(MAX_HOPS):
            _check_public(url, named)
            site, delay = urlsplit(url).netloc, self.delay
            if obey:
                if not (rules := self._robots(url, named)).can_fetch(url, AGENT):
                    raise InputError(f"the robots.txt of {site} forbids {url}")
                delay = max(delay, rules.crawl_delay(AGENT) or 0)
            self.ledger.wait_turn(site, delay)
            response, content = _request(url)
            if response.has_redirect_location:
                url = urljoin(url, response.headers["location"])
            elif response.status_code in (429, 503) and 0 < (wait := retry_after(response.headers) or 0) <= MAX_WAIT:
                self.ledger.pause(site, wait)
            else:
                return response.status_code, content
        raise Unavailable(f"{url} keeps redirecting or asking to wait")

    def _robots(self, url: str, named: str | None) -> Protego:
        """As RFC 9309 has it: a missing file allows everything, and a failing server nothing."""
        if (address := urljoin(url, "/robots.txt")) not in self._rules:
            status, content = self._follow(address, named, obey=False)
            if status >= 500 or status == 429:
                raise Unavailable(f"{address} answered {status}")
            self._rules[address] = Protego.parse(content.decode("utf-8-sig", "replace") if status == 200 else "")
        return self._rules[address]


def _check_public(url: str, named: str | None) -> None:
    """A page is a stranger's text, and must not steer us to machines inside the user's network."""
    try:
        address = urlsplit(url)
        if not (is_url(url) and address.hostname):
            raise ValueError("it is not a web address")
        if named and address.hostname == urlsplit(named).hostname:
            return
        hosts = {str(found[4][0]) for found in socket.getaddrinfo(address.hostname, None)}
    except ValueError as error:
        raise InputError(f"cannot fetch {url[:200]}: {error}") from error
    except OSError as error:
        raise Unavailable(f"cannot look up the host of {url}: {error}") from error
    if not all(ipaddress.ip_address(host).is_global for host in hosts):
        raise InputError(f"{url} is on a private network, and only an address that you name may be")


def _request(url: str) -> tuple[httpx2.Response, bytes]:
    content = bytearray()
    try:
        with httpx2.stream("GET", url, headers={"User-Agent": AGENT}, timeout=30) as response:
            for piece in response.iter_bytes():
                content += piece
                if len(content) > MAX_BYTES:
                    raise InputError(f"{url} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Unavailable(f"cannot fetch {url}: {error}") from error
    return response, bytes(content)
