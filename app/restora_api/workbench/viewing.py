"""What the page needs to show any file that the service can read: its facts, a JPEG of it, and a playable copy."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from restora.media.image.files import image_size, page_count
from restora.media.image.preview import preview_jpeg
from restora.media.video.preview import WINDOW_S, playable_window, poster_jpeg
from restora.media.video.seeking import VideoFile
from restora.service.backend import Backend
from restora.service.fairness import FairSemaphore
from restora_api.shares import Shares
from restora_api.workbench.sources import FIELD, find_source

# The file behind a path never changes. The copy is one owner's, so another key must not get it.
CACHED = {"Cache-Control": "private, max-age=86400, immutable", "Vary": "Authorization"}
MAX_COPIES = 2  # The videos that an API process converts at a time.


def viewing_routes(backend: Backend, shares: Shares) -> APIRouter:
    router, limits = APIRouter(), backend.settings
    copying = FairSemaphore(MAX_COPIES, shares.several_owners)

    @router.get("/facts")
    @shares.previews.route
    def facts(file: str, request: Request) -> dict[str, Any]:
        """The file's kind and upright size, or the reason why the service refuses it."""
        source = find_source(backend, file, owner := request.state.owner)
        if source.is_video():
            with shares.decoding.headers(owner):
                video = VideoFile(source.readable, FIELD, limits)
            size = video.upright(video.size)
            own = {"kind": "video", "seconds": video.header.seconds, "codec": video.header.codec}
            own |= {"aspect": video.upright_aspect, "window_s": WINDOW_S}
        else:
            with source.local() as path, shares.decoding.headers(owner):
                size = image_size(path, FIELD, limits)
                own = {"kind": "photo", "pages": page_count(path, FIELD, limits)}
        return own | {"width": size[0], "height": size[1], "bytes": source.size}

    @router.get("/picture")
    @shares.previews.route
    def picture(file: str, side: Annotated[int, Query(ge=16, le=65_500)], request: Request) -> Response:
        """A photo, or a video's first frame, as an upright JPEG."""
        source = find_source(backend, file, owner := request.state.owner)
        if source.is_video():
            with shares.decoding.headers(owner):
                content = poster_jpeg(VideoFile(source.readable, FIELD, limits), side)
        else:
            with source.local() as path, shares.decoding.picture(owner, path, FIELD):
                content = preview_jpeg(path, FIELD, limits, side)
        return Response(content, headers=CACHED, media_type="image/jpeg")

    @router.get("/clip")
    @shares.previews.route
    def clip(file: str, window: Annotated[int, Query(ge=0, le=1_000_000)], request: Request) -> Response:
        """A few seconds of a video, in a codec that browsers play."""
        source = find_source(backend, file, owner := request.state.owner)
        with copying.turn(owner):
            content = playable_window(VideoFile(source.readable, FIELD, limits), window)
        return Response(content, headers=CACHED, media_type="video/mp4")

    return router
