"""Photos as cameras and editors save them, built with other libraries than those that Restora writes with."""

import hashlib
import io
import struct
import zlib

import av
import numpy as np
import tifffile
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from tests.pictures import encode

Tag = ExifTags.Base
LATITUDE = 123_456_789  # The numerator of the latitude's seconds.
# What no result may hold unless it is asked to.
PLACES = (b"Exampleton", b"48,51.5N", b"+48.8577", struct.pack("<I", LATITUDE), struct.pack(">I", LATITUDE))
CAPTIONS = (b"Acme", b"Pumpkins at dawn", b"Rating")


def packet(attributes="", elements=""):
    spaces = {
        "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
        "dc": "http://purl.org/dc/elements/1.1/",
        "xmp": "http://ns.adobe.com/xap/1.0/",
        "xmpNote": "http://ns.adobe.com/xmp/note/",
        "e": "http://ns.adobe.com/exif/1.0/",
        "photoshop": "http://ns.adobe.com/photoshop/1.0/",
        "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
        "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
        "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
        "apdi": "http://ns.apple.com/pixeldatainfo/1.0/",
        "GCamera": "http://ns.google.com/photos/1.0/camera/",
        "rs": "http://www.metadataworkinggroup.com/schemas/regions/",
        "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    }
    declared = " ".join(f'xmlns:{name}="{uri}"' for name, uri in spaces.items())
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {declared}>'
        f'<rdf:Description rdf:about="" {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def xmp(located=True, more=""):
    places = '<rdf:Bag><rdf:li Iptc4xmpExt:City="Exampleton"/></rdf:Bag>'
    shown = f"<Iptc4xmpExt:LocationShown>{places}</Iptc4xmpExt:LocationShown>"
    return packet(
        f'xmp:Rating="4" {more}' + " e:GPSLatitude='48,51.5N'" * located,
        "<dc:description>Pumpkins at dawn</dc:description>"
        + f"<photoshop:City>Exampleton</photoshop:City>{shown}" * located,
    )


def exif(located=True, maker_note=None, orientation=1):
    tags = Image.Exif()
    tags.update({Tag.Make: "Acme", Tag.Orientation: orientation})
    tags[ExifTags.IFD.Exif] = {Tag.ExposureTime: 0.25} | ({Tag.MakerNote: maker_note} if maker_note else {})
    if located:
        seconds = TiffImagePlugin.IFDRational(LATITUDE, 10_000_000)
        tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (48.0, 51.0, seconds)}
    return tags


def iptc(located=True):
    values = {0: b"\0\4", 25: b"farm", **({90: b"Exampleton"} if located else {}), 116: b"Example Studio"}
    return b"".join(struct.pack(">BBBH", 0x1C, 2, number, len(x)) + x for number, x in values.items())


def segment(marker, payload):
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def with_segments(jpeg, *segments):
    return jpeg[:2] + b"".join(segments) + jpeg[2:]


def with_chunks(png, before_end=False, **chunks):
    added = b"".join(
        struct.pack(">I", len(x)) + name.encode() + x + struct.pack(">I", zlib.crc32(name.encode() + x))
        for name, x in chunks.items()
    )
    at = len(png) - 12 if before_end else 33
    return png[:at] + added + png[at:]


def tagged(pixels, format, located=True):
    """A file with EXIF and XMP, and with IPTC where the format has a place for it."""
    datasets = iptc(located)
    resource = struct.pack(">4sHHI", b"8BIM", 0x404, 0, len(datasets)) + datasets
    if format == "png":  # Its tags are compressed, or follow the pixels.
        texts = PngImagePlugin.PngInfo()
        texts.add_itxt("XML:com.adobe.xmp", xmp(located).decode(), zip=True)
        texts.add_text("Raw profile type iptc", f"\niptc\n{len(resource)}\n{resource.hex()}\n", zip=True)
        if located:
            texts.add_text("exif:GPSLatitude", "48,51.5N")
        return with_chunks(encode(pixels, pnginfo=texts), before_end=True, eXIf=exif(located).tobytes()[6:])
    if format == "tiff":
        (tags := Image.Exif()).load(exif(located).tobytes())
        tags.update({Tag.XMLPacket: xmp(located), Tag.ImageResources: resource})
        return encode(pixels, "TIFF", exif=tags)
    content = encode(pixels, format.upper(), exif=exif(located), xmp=xmp(located), quality=90, speed=10)
    return (
        with_segments(content, segment(0xED, b"Photoshop 3.0\0" + resource)) if format == "jpeg" else content
    )


def with_extended_xmp(pixels, extended):
    digest = hashlib.md5(extended).hexdigest().upper()
    head = b"http://ns.adobe.com/xmp/extension/\0" + digest.encode()
    parts = [
        segment(0xE1, head + struct.pack(">II", len(extended), at) + extended[at : at + 60_000])
        for at in range(0, len(extended), 60_000)
    ]
    main = xmp(False, f'xmpNote:HasExtendedXMP="{digest}"')
    return with_segments(encode(pixels, "JPEG", xmp=main), *reversed(parts))


def located_video():
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as clip:
        clip.metadata["location"] = "+48.8577+002.2950/"
        stream = clip.add_stream("mpeg4", 30, width=32, height=32)
        frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 90, np.uint8))
        clip.mux([*stream.encode(frame), *stream.encode(frame), *stream.encode()])
    return buffer.getvalue()


def with_gain_map(pixels, gains, description=None, **options):
    """A JPEG whose second picture is a gain map, by default in Ultra HDR's terms, of up to 2 stops."""
    description = description or packet('hdrgm:Version="1.0" hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2"')
    return encode(pixels, "JPEG", quality=97, **options) + encode(gains, "JPEG", quality=97, xmp=description)


def dng(light, neutral=(1, 1, 1), orientation=1):
    """A Bayer mosaic of linear sRGB `light`, behind a small preview as in a camera's file."""
    mosaic = np.zeros(light.shape[:2], np.uint16)
    for y, x, channel in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 2)):
        mosaic[y::2, x::2] = light[y::2, x::2, channel] * 65535

    def rationals(values):
        return [part for value in values for part in (round(value * 10_000), 10_000)]

    xyz_to_srgb = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.204, 1.057)
    main = [
        (Tag.Make, "s", 0, "Acme"),
        (Tag.Model, "s", 0, "One"),
        (Tag.Orientation, "H", 1, orientation),
        (Tag.DNGVersion, "B", 4, (1, 4, 0, 0)),
        (Tag.ColorMatrix1, "2i", 9, rationals(xyz_to_srgb)),
        (Tag.AsShotNeutral, "2I", 3, rationals(neutral)),
    ]
    sensor = [(Tag.CFARepeatPatternDim, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        file.write(np.zeros((8, 8, 3), np.uint8), subifds=1, subfiletype=1, extratags=main, metadata=None)
        file.write(mosaic, photometric="cfa", extratags=sensor, metadata=None)
    return buffer.getvalue()
