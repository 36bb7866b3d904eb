"""Name patterns, such as `masks/{annotator}/{id}.png`, for the user's keys and the built-in layouts alike."""

import os
import re
import unicodedata
from collections.abc import Container, Sequence

from lesion_agreement.data.discovery.listing import PICTURE_EXTENSIONS, File, match_key, split_extension
from lesion_agreement.errors import UserError

FIELDS = ("id", "annotator", "tool", "skill", "group", "split", "label", "part", "attribute")
Fields = dict[str, str]

_TOKEN = re.compile(r"\{(?P<field>\w*)(?::(?P<form>(?:[^{}]|\{\d+\})*))?\}|\*\*/|.", re.S)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "\\": "/"}
_ANY_FOLDER = "**/"


class Pattern:
    """`{field}` and `*` match within a name, `{field:REGEX}` is narrower, and `**/` is any folders.

    `key` names a user's pattern in messages.
    """

    def __init__(self, text: str, key: str = "") -> None:
        self.text = text
        path = unicodedata.normalize("NFC", text).removeprefix("./")
        stem, extension = split_extension(path)
        self._extension = extension if extension in PICTURE_EXTENSIONS else ""
        path = stem if self._extension or extension == "*" else path
        self._name_only = path.startswith(_ANY_FOLDER) and path.count("/") == 1
        self._path = path.removeprefix(_ANY_FOLDER) if self._name_only else path
        try:
            self._regex, self._around_id = self._compile(), self._compile("\0")
        except re.error as error:
            raise UserError(f"{key}={text} holds a broken regular expression: {error}.") from error
        self.fields = set(self._regex.groupindex)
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
                usual = "[^/]+" if field == "id" else "[^/]+?"
                parts.append(
                    f"(?P<{field}>{(field == 'id' and id_form) or (usual if form is None else form)})"
                )
                seen.add(field)
            else:
                parts.append(f"(?:{form})")
        return re.compile("".join(parts), re.I)

    def match(self, file: File, ids: Container[str] = ()) -> Fields | None:
        """Where the id could end at several places, the longest among `ids` is taken."""
        if self._extension and file.extension != self._extension:
            return None
        path = file.stem if self._name_only else "/".join((*file.folders, file.stem))
        path = path if path.isascii() else unicodedata.normalize("NFC", path)
        if not (match := self._regex.fullmatch(path)):
            return None
        if ids and match_key(match["id"]) not in ids:
            start, longest = match.span("id")
            for end in range(longest - 1, start, -1):
                if match_key(path[start:end]) in ids and (
                    shorter := self._around_id.fullmatch(f"{path[:start]}\0{path[end:]}")
                ):
                    return shorter.groupdict() | {"id": path[start:end]}
        return match.groupdict()


def pattern_of(files: Sequence[File], cut_prefix: bool = False) -> str:
    """A pattern for one folder's files, whose `{id}` lacks the words that end all their names."""
    stems = [file.stem for file in files]
    suffix = os.path.commonprefix([stem[::-1] for stem in stems])[::-1] if len(files) > 1 else ""  # noqa: RUF071
    prefix = os.path.commonprefix(stems) if cut_prefix and len(files) > 1 else ""  # noqa: RUF071
    name = re.sub(r"\d+$", "", prefix) + "{id}" + re.sub(r"^[^-_. ]*", "", suffix)
    extensions = {file.extension for file in files}
    return "/".join((*files[0].folders, name + (f".{extensions.pop()}" if len(extensions) == 1 else "")))
