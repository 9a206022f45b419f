"""The base class of all configs, and the ranges that their fields can declare. pydantic checks them."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, Field, GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

_Int = Annotated[int, Field(strict=True)]
Finite = Annotated[float, Field(strict=True, allow_inf_nan=False)]

PositiveInt = Annotated[_Int, Field(gt=0)]
NonNegativeInt = Annotated[_Int, Field(ge=0)]
Positive = Annotated[Finite, Field(gt=0)]
NonNegative = Annotated[Finite, Field(ge=0)]
Share = Annotated[Finite, Field(ge=0, le=1)]
BelowOne = Annotated[Finite, Field(ge=0, lt=1)]
"""For a dropout rate, and for other shares that cannot be the whole."""

CLASS_KEY = "class"
"""In a config's JSON. It is a Python keyword, so no field can have this name."""


class Settings:
    # No docstring: tyro would print it as the help of each config that has none.
    # A field of this type can hold any subclass. The JSON then names the subclass under CLASS_KEY, and
    # pydantic's context (`training.config_classes.ClassNames`) translates between names and classes.

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        def read(value: Any, read_fields: Any, info: Any) -> Any:
            if isinstance(value, dict) and CLASS_KEY in value:
                fields = dict(value)
                subclass = info.context.find(str(fields.pop(CLASS_KEY)), cls)
                return adapter(subclass).validate_python(fields, context=info.context)
            if inspect.isabstract(cls):
                raise ValueError(f"it must be a subclass of {cls.__name__} with all its abstract methods")
            return read_fields(value)

        def write(value: Any, write_fields: Any, info: Any) -> Any:
            if type(value) is cls or not isinstance(value, cls):
                return write_fields(value)
            fields = adapter(type(value)).dump_python(
                value, mode="json", context=info.context, warnings=False
            )
            return {CLASS_KEY: info.context.name(type(value))} | fields

        # A type's second use in one config goes by its "ref", which must lead to the wrapper too.
        schema: Any = dict(handler.resolve_ref_schema(handler(source)))
        ref = schema.pop("ref", None)
        writer = core_schema.wrap_serializer_function_ser_schema(write, schema=schema, info_arg=True)
        return core_schema.with_info_wrap_validator_function(read, schema, ref=ref, serialization=writer)


adapter: Callable[[type], TypeAdapter] = cache(TypeAdapter)
"""pydantic's reader and writer for a class. Building one is slow, so each is kept."""
