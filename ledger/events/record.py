"""What every event is made of: frozen records, identifiers and blobs."""

import hashlib
import re
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, StringConstraints, ValidationError
from pydantic_core import core_schema

Id = Annotated[str, StringConstraints(pattern=r"^[!-~]{1,200}$")]
Hash = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


def to_bytes(text: str) -> bytes:
    """UTF-8 that keeps lone surrogates, which models do write."""
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def well_formed(text: str) -> str:
    """With U+FFFD for each lone surrogate, for the libraries that refuse them."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def derive_id(*parts: object) -> str:
    """The same id for the same parts, so that a retry or a second import names the same thing."""
    joined = ""
    for text in map(str, parts):
        joined += f"{len(text)}:{text}"
    return hashlib.sha256(joined.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def stem(subject: str) -> str:
    """Enough of a hash or id to look events up by. What else shares it is harmless, and the index stays small."""
    return subject[:16]


def new_id() -> str:
    return uuid.uuid4().hex


def describe_invalid(error: ValidationError) -> str:
    """A validation error on one line, field by field, without the values (they may be secrets)."""
    items = error.errors()
    # Pydantic drops a tuple's bad members and then calls it too short, which is not the user's mistake.
    parents = {item["loc"][:length] for item in items for length in range(len(item["loc"]))}
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {item['msg']}".removeprefix(": ").replace("Value error, ", "")
        for item in items
        if not (item["type"] == "too_short" and item["loc"] in parents)
    )


@dataclass(frozen=True, slots=True)
class Blob:
    """Text kept outside the payload. It carries its bytes on the way in, and only its hash on the way out."""

    hash: str
    data: bytes | None = field(default=None, compare=False, repr=False)
    # A blob that may hold these same bytes, as a reply holds its code. The store then keeps them once.
    within: "Blob | None" = field(default=None, compare=False, repr=False)
    # The bytes as the store keeps them, from an import that has compressed them already.
    frame: bytes | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, text: str, within: "Blob | None" = None) -> Self:
        data = to_bytes(text)
        return cls(hashlib.sha256(data).hexdigest(), data, within)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        from_hash = core_schema.no_info_after_validator_function(cls, handler.generate_schema(Hash))
        return core_schema.union_schema(
            [core_schema.is_instance_schema(cls), from_hash],
            custom_error_type="blob",
            custom_error_message="Input should be Blob.of(text), or the SHA-256 of a stored blob",
            serialization=core_schema.plain_serializer_function_ser_schema(lambda blob: blob.hash),
        )


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Event(Record):
    """One immutable fact. `run_id` and `rollout_id`, where a type has them, are stored as columns."""

    type: ClassVar[str]
    version: ClassVar[int] = 1
    # Fields of free text, such as "error" or "matches.evidence". Their strings are kept in blobs, where they can be
    # erased, and are put back when the event is read.
    erasable: ClassVar[tuple[str, ...]] = ()

    def key(self) -> tuple[object, ...]:
        """What makes this fact the same fact when it is appended again."""
        raise NotImplementedError

    @classmethod
    def upgraded(cls, version: int, fields: dict[str, Any]) -> dict[str, Any]:
        """An older version's fields as this one has them. A version that only adds optional ones needs nothing here."""
        return fields

    def lookup(self) -> str | None:
        """An indexed value to find the event by, when its id cannot be known in advance."""
        return None

    @property
    def id(self) -> str:
        return derive_id(self.type, *self.key())

    @classmethod
    def id_for(cls, *key: object) -> str:
        return derive_id(cls.type, *key)


class RunEvent(Event):
    run_id: Id

    def lookup(self) -> str | None:
        return self.run_id


class RolloutEvent(Event):
    run_id: Id
    rollout_id: Id
