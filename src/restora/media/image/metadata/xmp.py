"""XMP packets. A property is removed by writing spaces over it, so the rest stays byte for byte."""

import html
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from restora.media.image.containers import Bytes, blank

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"></rdf:RDF></x:xmpmeta>'.encode()
NAMESPACES = {
    "Container": "http://ns.google.com/photos/1.0/container/",
    "GCamera": "http://ns.google.com/photos/1.0/camera/",
    "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
}
PREFIXES = {uri: prefix for prefix, uri in NAMESPACES.items()}
MAX_PROPERTIES = 1_000_000

ATTRIBUTE = re.compile(rb"""\s([^\s=<>]+)\s*=\s*("[^"]*"|'[^']*')""")
START_TAG = re.compile(rb"""<(?:[^"'>]+|"[^"]*"|'[^']*')*+>""")
CONTROL_TO_SPACE = bytes(32 if byte < 32 else byte for byte in range(256))


@dataclass(frozen=True)
class Property:
    """An element or an attribute."""

    name: str  # With its prefix, which is the usual one if the namespace is in `NAMESPACES`.
    start: int
    end: int
    value: slice  # Where its content lies, without the tags or quotes around it.

    @property
    def local_name(self) -> str:
        return self.name.rpartition(":")[2]


class Xmp:
    """It raises `ValueError` if the packet is not well-formed."""

    def __init__(self, packet: Bytes) -> None:
        self.packet = packet
        self.properties = _properties(bytes(packet))
        if not (bodies := [x for x in self.properties if x.local_name == "RDF"]):
            raise ValueError("The packet holds no RDF.")
        self._body = bodies[0]

    def find(self, name: str) -> Property | None:
        return next((x for x in self.properties if x.name == name), None)

    def texts(self, name: str) -> list[str]:
        """A property's value, or each one of its list."""
        if not (found := self.find(name)):
            return []
        items = [x for x in self.properties if x.local_name == "li" and found.start < x.start < found.end]
        return [
            html.unescape(bytes(self.packet[x.value]).decode(errors="replace")).strip()
            for x in items or [found]
        ]

    def erase(self, unwanted: Callable[[Property], object]) -> bool:
        """Overwrite properties in the packet, which must be writable. Return whether there were any."""
        found, erased_to = sorted(filter(unwanted, self.properties), key=lambda x: x.start), 0
        for x in found:
            blank(memoryview(self.packet)[max(x.start, erased_to) : x.end], b" ")
            erased_to = max(erased_to, x.end)
        return bool(found)

    def without(self, unwanted: Callable[[Property], object]) -> bytes:
        """A shorter packet, without these properties, and without the padding for later edits."""
        pieces, position = [], 0
        for x in sorted(filter(unwanted, self.properties), key=lambda x: x.start):
            pieces.append(self.packet[position : x.start])
            position = max(position, x.end)
        head, mark, tail = b"".join([*pieces, self.packet[position:]]).rpartition(b"<?xpacket end")
        return (head.rstrip() + mark + tail).strip(b"\0 \r\n\t")

    @property
    def descriptions(self) -> bytes:
        """The packet's descriptions, each with the namespaces that the elements around it declare."""
        packet, body = bytes(self.packet), self._body.value
        outer = {x[1]: x[0] for x in ATTRIBUTE.finditer(packet, 0, body.start) if x[1].startswith(b"xmlns:")}

        def declared(tag: re.Match[bytes]) -> bytes:
            own = {x[1] for x in ATTRIBUTE.finditer(tag[2])}
            return tag[1] + b"".join(text for name, text in outer.items() if name not in own) + tag[2]

        return re.sub(rb"(<rdf:Description)([^<]*)", declared, packet[body])

    def with_descriptions(self, descriptions: bytes) -> bytes:
        """The packet with more descriptions. They go first, since Android reads only the first."""
        body = self._body
        if body.value.start == body.end:  # The element is empty, and closes itself.
            return Xmp(EMPTY).with_descriptions(descriptions)
        return b"".join([self.packet[: body.value.start], descriptions, self.packet[body.value.start :]])


def description(attributes: Mapping[str, object], elements: str = "") -> bytes:
    """An rdf:Description, which declares those of `NAMESPACES` that it uses."""
    text = "".join(f" {name}={quoteattr(str(value))}" for name, value in attributes.items())
    used = "".join(
        f' xmlns:{name}="{uri}"' for name, uri in NAMESPACES.items() if f"{name}:" in text + elements
    )
    return (
        f'<rdf:Description rdf:about="" xmlns:rdf="{RDF}"{used}{text}>{elements}</rdf:Description>'.encode()
    )


def _properties(packet: bytes) -> list[Property]:
    # Writers leave stray bytes around a packet, and text that is not UTF-8 in it. As Latin-1, all of it parses.
    text, first = packet.translate(CONTROL_TO_SPACE), packet.index(b"<")
    parser = expat.ParserCreate("ISO-8859-1")
    found: list[Property] = []
    open_tags: list[re.Match[bytes]] = []
    prefixes: dict[str, str] = {}

    def usual(name: str) -> str:
        prefix, _, local = name.rpartition(":")
        return f"{prefixes.get(prefix, prefix)}:{local}"

    def start(_: str, attributes: dict[str, str]) -> None:
        tag = START_TAG.match(text, first + parser.CurrentByteIndex)
        if not tag or len(found) + len(open_tags) > MAX_PROPERTIES:
            raise ValueError("The packet is too large.")
        open_tags.append(tag)
        prefixes.update(
            {
                x[6:]: PREFIXES[uri]
                for x, uri in attributes.items()
                if x.startswith("xmlns:") and uri in PREFIXES
            }
        )
        for match in ATTRIBUTE.finditer(text, *tag.span()):
            if not match[1].startswith(b"xmlns"):
                value = slice(match.start(2) + 1, match.end() - 1)
                found.append(Property(usual(match[1].decode("latin-1")), *match.span(), value))

    def end(name: str) -> None:
        tag = open_tags.pop()
        if tag[0].endswith(b"/>"):
            found.append(Property(usual(name), *tag.span(), slice(tag.end(), tag.end())))
        else:
            closing = first + parser.CurrentByteIndex
            found.append(
                Property(usual(name), tag.start(), text.index(b">", closing) + 1, slice(tag.end(), closing))
            )

    def refuse(*_: object) -> None:
        raise ValueError("XMP has no document type, and so no entities to expand.")

    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = start, end, refuse
    try:
        parser.Parse(text[first : text.rindex(b">") + 1], True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from error
    return found


def wide_encoding(packet: Bytes) -> str | None:
    """The packet's encoding if it is UTF-16, as some early writers chose."""
    start = bytes(packet[:4])
    if start.startswith((b"\0<", b"\xfe\xff")):
        return "utf-16-be"
    return "utf-16-le" if start.startswith((b"<\0", b"\xff\xfe")) else None
