"""How a table is read: what the flags say, and what a model file records of its own table."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from typing import Any

from plugboost.cli.parser import DECIMALS, QUOTES, THOUSANDS

FLAGS = ("separator", "encoding", "quote", "decimal", "thousands", "date_format")


@dataclass
class Reading:
    """The reading flags, with None where nobody has said.

    Attributes:
        forms: What a column proved to be written with: a date format, or a decimal mark.
        earlier: How the model's training file was read. A fit has a blank one, and a model
            that records nothing has none.
        wary: Whether 1.200 may well mean 1200 in this file.
    """

    separator: str | None = None
    encoding: str | None = None
    quote: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    missing: list[str] = field(default_factory=list)
    forms: dict[str, str] = field(default_factory=dict)
    earlier: "Reading | None" = None
    wary: bool = False

    @classmethod
    def given(cls, args: Namespace, earlier: "Reading | None") -> "Reading":
        missing = [*(earlier.missing if earlier else ()), *args.missing]
        return cls(**{n: getattr(args, n) for n in FLAGS}, missing=missing, earlier=earlier)

    @property
    def marks(self) -> tuple[str, str | None]:
        """The decimal mark, and any mark between thousands."""
        return self.decimal or ("," if self.thousands == "." else "."), self.thousands

    def record(self) -> dict[str, Any]:
        return {"reading": {name: getattr(self, name) for name in (*FLAGS, "missing", "forms")}}

    @classmethod
    def recorded(cls, metadata: dict[str, Any] | None) -> "Reading | None":
        """What `record` wrote. A model file may hold anything in its place."""
        match (metadata or {}).get("reading"):
            case None:
                return None
            case {"missing": list(missing), "forms": dict(forms), **rest}:
                flags: dict[str, Any] = {name: rest.get(name) for name in FLAGS}
                texts = [*missing, *forms.values(), *(v for v in flags.values() if v is not None)]
                if (
                    all(isinstance(text, str) for text in texts)
                    and flags["decimal"] in (None, *DECIMALS)
                    and flags["thousands"] in (None, *THOUSANDS)
                    and flags["quote"] in (None, *QUOTES)
                ):
                    return cls(**flags, missing=missing, forms=forms)
        raise ValueError("The model file's record of how its table was read is damaged.")

    def separated_by(self, separator: str | None) -> "Reading":
        """How to read a file that has this separator, or none if it is Parquet.

        Another separator than in training shows that the file was saved in another way, so
        the training file says nothing of its quotes, numbers and dates.
        """
        found, earlier = replace(self, separator=separator), self.earlier
        if earlier and earlier.separator == separator:
            found.quote = self.quote or earlier.quote
            if not (self.decimal or self.thousands):
                found.decimal, found.thousands = earlier.decimal, earlier.thousands
            found.forms = dict(earlier.forms)
        found.wary = earlier is not None and (separator == ";" or earlier.thousands == ".")
        return found
