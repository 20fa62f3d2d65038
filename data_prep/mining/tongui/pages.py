"""An article and its pictures, from a saved file or from the web."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit
from weakref import WeakKeyDictionary

from data_prep.errors import InputError
from data_prep.jobs.atomic import replacing
from data_prep.mining.campaign import Campaign
from data_prep.mining.sources.articles import Article, parse_article
from data_prep.mining.sources.web import MAX_BYTES, Web
from data_prep.mining.work import Work
from data_prep.records.images import read_plain

SHORTEST_SIDE = 100  # Pixels. A smaller picture is an icon or a placeholder.
_WEBS: WeakKeyDictionary[Campaign, Web] = WeakKeyDictionary()


def _get(work: Work, url: str) -> Path:
    campaign = work.campaign
    web = Web(campaign.out / "downloads" / "web", campaign.ledger, work.settings.download.delay)
    return _WEBS.setdefault(campaign, web).get(url, named=work.source.url)


def read_article(work: Work) -> Article:
    path = work.source.path or _get(work, work.source.place)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    article = parse_article(path.read_bytes())
    known = {
        "title": article.title,
        "url": work.source.url or article.url,
        "licence": work.source.licence or article.licence,
    }
    work.note(**{name: value for name, value in known.items() if value})
    return article


def store_picture(work: Work, article: Article, addresses: Sequence[str]) -> str:
    """Its path for a record. Of the addresses that the page gives for it, those saved with the page come first."""
    problem = InputError("the step has no picture")
    for address in sorted(addresses, key=lambda address: _saved(work, address) is None):
        try:
            picture = read_plain(_saved(work, address) or _fetched(work, article, address))
            if min(picture.size) < SHORTEST_SIDE:
                raise InputError(f"the picture is only {picture.size.width} x {picture.size.height}")
        except InputError as error:
            problem = error
            continue
        path = work.frames / f"{hashlib.sha256(picture.content).hexdigest()[:16]}.{picture.extension}"
        with work.writing, replacing(path) as scratch:
            scratch.write_bytes(picture.content)
        return path.relative_to(work.campaign.out).as_posix()
    raise problem


def _saved(work: Work, address: str) -> Path | None:
    """Only below the page's own folder: a page must not be able to pull other files into a dataset."""
    if work.source.path is None:
        return None
    try:
        path = (work.source.path.parent / unquote(urlsplit(address).path)).resolve()
        return path if path.is_relative_to(work.source.path.parent) and path.is_file() else None
    except (OSError, ValueError):
        return None


def _fetched(work: Work, article: Article, address: str) -> Path:
    try:
        if not address.startswith("data:"):
            return _get(work, urljoin(work.source.url or article.url or "https:", address))
        content = base64.b64decode(address.partition(",")[2])
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the picture's address is damaged: {error}") from error
    path = work.frames / f"{hashlib.sha256(content).hexdigest()[:16]}.inline"  # Removed with what no record uses.
    with work.writing, replacing(path) as scratch:
        scratch.write_bytes(content)
    return path
