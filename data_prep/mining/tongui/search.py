"""`search`: from an application's name to a table of tutorials about it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from data_prep.errors import InputError
from data_prep.mining.annotators.base import BadReply
from data_prep.mining.campaign import Campaign
from data_prep.mining.run import running, until_answered, write_found
from data_prep.mining.settings import Settings
from data_prep.mining.sources.find import Finder, Found
from data_prep.mining.sources.sites import Unavailable, look_up
from data_prep.mining.sources.source import is_url
from data_prep.mining.tongui.agent import PROMPTS
from data_prep.mining.tongui.replies import Keywords
from data_prep.records.rejects import Reject

SITES = {"youtube": "ytsearch50:{query}", "bilibili": "bilisearch20:{query}"}


def search(
    apps: Sequence[str], seeds: Sequence[str], sites: Sequence[str], keywords: int, out: Path, settings: Settings
) -> dict[str, Any]:
    templates = [SITES.get(site, site) for site in sites]
    if unknown := next((template for template in templates if "{query}" not in template), None):
        raise InputError(f"unknown site {unknown!r}; choose from {', '.join(SITES)}, or give an address with {{query}}")
    campaign, finder = Campaign("tongui", out, settings), Finder(out)

    def expand(app: str) -> list[str]:
        phrases = []
        if keywords:
            prompt = PROMPTS("keywords", count=keywords, app=app, seeds="\n".join(seeds))
            try:
                phrases = campaign.annotator("keywords").ask("keywords", [prompt], Keywords).phrases[:keywords]
            except BadReply as error:
                raise InputError(f"{app}: {error}") from error
        return [f"{app} {' '.join(phrase.split())}" for phrase in dict.fromkeys([*seeds, *phrases])] or [app]

    def results(template: str, query: str) -> Sequence[Found]:
        address = template.replace("{query}", quote_plus(query) if is_url(template) else query)
        campaign.ledger.wait_turn(template, settings.download.delay)
        try:
            return look_up(address, settings.download)
        except Unavailable as error:
            return [Reject(file=address, reason=str(error))]

    with running(campaign, ["keywords"] if keywords else []) as annotators:
        queries = [query for some in until_answered(lambda: campaign.each(expand, apps), annotators) for query in some]
        found = finder.distinct(
            item for query in queries for template in templates for item in results(template, query)
        )
        summary = write_found(found, campaign, "search", [apps, seeds, sites])
    return {"queries": len(queries), "duplicates": finder.duplicates, **summary}
