"""The stages of a fit, for tools that read a table, a loss or a metric exactly as a fit does."""

from plugboost.base.component import keywords, parse
from plugboost.base.files import write_whole
from plugboost.losses.contract import defines
from plugboost.table.cells import Cells
from plugboost.table.column import Column
from plugboost.table.frame import Frame
from plugboost.table.readers import read_cells

__all__ = ["Cells", "Column", "Frame", "defines", "keywords", "parse", "read_cells", "write_whole"]
