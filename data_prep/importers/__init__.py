"""Public datasets to records. A new dataset is one module and one line here."""

from data_prep.importers import agentnetbench, aitz, sharegpt
from data_prep.importers.base import Importer

IMPORTERS: dict[str, Importer] = {
    "agentnetbench": agentnetbench.IMPORTER,
    "aitz": aitz.IMPORTER,
    "sharegpt": sharegpt.IMPORTER,
}
