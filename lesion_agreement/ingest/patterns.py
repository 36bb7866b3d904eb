"""Name patterns, such as `masks/{annotator}/{id}.png`, for the user's keys and the built-in layouts alike."""

import os
import re
import unicodedata
from collections.abc import Container, Iterator, Mapping

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.listing import (
    JPEG_EXTENSIONS,
    PICTURE_EXTENSIONS,
    File,
    file_name,
    match_key,
    split_extension,
)

FIELDS = ("id", "annotator", "tool", "skill", "group", "split", "label", "part", "attribute")
Fields = dict[str, str]

_TOKEN = re.compile(r"\{(?P<field>\w*)(?::(?P<form>(?:[^{}]|\{\d+\})*))?\}|\*\*/|.", re.S)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "\\": "/"}


class Pattern:
    """`{field}` and `*` match within a name, `{field:REGEX}` is narrower, and `**/` is any folders.

    `key` names a user's pattern in messages.
    """

    def __init__(self, text: str, key: str = "") -> None:
        self.text, self.key = text, key
        path = unicodedata.normalize("NFC", text).removeprefix("./")
        stem, extension = split_extension(path)
        self._extensions = {extension} & PICTURE_EXTENSIONS
        self._extensions |= JPEG_EXTENSIONS if extension in JPEG_EXTENSIONS else set()
        self._path = stem if self._extensions or extension == "*" else path
        try:
            self.regex, self._around_id = self._compile(), self._compile("\0")
        except re.error as error:
            raise UserError(f"{key}={text} holds a broken regular expression: {error}.") from error
        self.fields = set(self.regex.groupindex)
        if key and ("id" not in self.fields or self.fields - {*FIELDS}):
            raise UserError(
                f"{key}={text} needs the field {{id}}, as in masks/{{annotator}}/{{id}}.png. "
                f"The other fields are {', '.join(FIELDS[1:])}."
            )

    def _compile(self, id_form: str = "") -> re.Pattern[str]:
        parts, seen = [], set()
        for token in _TOKEN.finditer(self._path):
            field, form = token["field"], token["form"]
            if field is None:
                parts.append(_WILDCARDS.get(token[0]) or re.escape(token[0]))
            elif field in seen:
                parts.append(f"(?P={field})")
            elif field:
                if field == "id":
                    form = id_form or ("[^/]+" if form is None else form)
                parts.append(f"(?P<{field}>{'[^/]+?' if form is None else form})")
                seen.add(field)
            else:
                parts.append(f"(?:{form})")
        return re.compile("".join(parts), re.I)

    def match(self, file: File, ids: Container[str] = ()) -> Fields | None:
        """The fields in a file's path from its root. The pattern may start with the root's own name."""
        if self._extensions and file.extension not in self._extensions:
            return None
        path, root = split_extension(file.path[len(file.root) + 1 :])[0], f"{file_name(file.root)}/"
        path = path.replace(os.sep, "/")
        fields = self.fields_in(path, ids)
        return self.fields_in(root + path, ids) if not fields and self._path.startswith(root) else fields

    def fields_in(self, path: str, ids: Container[str] = ()) -> Fields | None:
        """Where the id could end at several places, the longest among `ids` is taken."""
        path = path if path.isascii() else unicodedata.normalize("NFC", path)
        if not (match := self.regex.fullmatch(path)):
            return None
        if ids and match_key(match["id"]) not in ids:
            start, longest = match.span("id")
            for end in range(longest - 1, start, -1):
                is_id = match_key(path[start:end]) in ids
                if is_id and (shorter := self._around_id.fullmatch(f"{path[:start]}\0{path[end:]}")):
                    return shorter.groupdict() | {"id": path[start:end]}
        return match.groupdict()


class Layouts:
    """Patterns for a file's stem, by the layout's name."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {name: Pattern(text) for name, text in patterns.items()}
        # Most names fit none, which one expression finds several times as fast as each in turn.
        forms = "|".join(pattern.regex.pattern for pattern in self._patterns.values())
        self._fits_any = re.compile(re.sub(r"\(\?P<\w+>", "(?:", forms), re.I).fullmatch

    def readings(self, stem: str, ids: Container[str] = ()) -> Iterator[tuple[str, Fields]]:
        """The layouts that a stem fits, each with the fields that it gives."""
        for name, pattern in self._patterns.items() if self._fits_any(stem) else ():
            if (fields := pattern.fields_in(stem, ids)) is not None:
                yield name, fields

    def first(self, stem: str, ids: Container[str] = ()) -> tuple[str, Fields]:
        """The first reading. Without one, the name is empty and the whole stem is the id."""
        return next(self.readings(stem, ids), ("", {"id": stem}))
