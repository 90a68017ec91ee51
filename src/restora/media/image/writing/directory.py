"""The XMP by which Android and Google Photos find a photo's gain map and video (Ultra HDR 1.1, Motion Photo 1.0)."""

from restora.media.image.metadata.xmp import description
from restora.media.image.picture import MotionVideo


def directory_description(
    media_type: str, gain_map_size: int, video: MotionVideo | None, padding: int = 0
) -> bytes:
    """`padding` is the number of bytes between the main picture and what follows it."""
    items = [
        f'Item:Semantic="Primary" Item:Mime="{media_type}"' + f' Item:Padding="{padding}"' * bool(padding)
    ]
    attributes: dict[str, object] = {}
    if gain_map_size:
        attributes["hdrgm:Version"] = "1.0"
        items.append(f'Item:Semantic="GainMap" Item:Mime="image/jpeg" Item:Length="{gain_map_size}"')
    if video:
        attributes |= {"GCamera:MotionPhoto": 1, "GCamera:MotionPhotoVersion": 1}
        attributes["GCamera:MotionPhotoPresentationTimestampUs"] = video.moment_us
        kind = "quicktime" if bytes(video.content[8:12]) == b"qt  " else "mp4"
        items.append(
            f'Item:Semantic="MotionPhoto" Item:Mime="video/{kind}" Item:Length="{len(video.content)}"'
        )
    listed = "".join(f'<rdf:li rdf:parseType="Resource"><Container:Item {item}/></rdf:li>' for item in items)
    elements = f"<Container:Directory><rdf:Seq>{listed}</rdf:Seq></Container:Directory>"
    return description(attributes, elements) if attributes else b""
