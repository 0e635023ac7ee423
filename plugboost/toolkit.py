"""The stages of a fit, for tools that read a table, a loss or a metric exactly as a fit does."""

from plugboost.base.component import keywords, parse
from plugboost.base.files import write_whole
from plugboost.losses.contract import defines
from plugboost.table.column import Column

__all__ = ["Column", "defines", "keywords", "parse", "write_whole"]
