"""Galleries. Each has a record in Redis, and a folder with its reference images and their thumbnails."""

from typing import Any, Literal, cast

from pydantic import BaseModel
from redis import Redis
from redis.client import Pipeline

from restora.errors import NotFoundError
from restora.service.connection import now
from restora.service.indexes import TRASH, galleries_key

REPLACED_GRACE_S = 300  # A replaced version is kept this long, for jobs that have already started on it.
THUMBNAILS = "thumbnails.npy"


class GalleryRecord(BaseModel):
    format_version: Literal[1] = 1
    name: str
    version: str  # A folder's files never change, so each upload has a folder of its own.
    labels: list[str]
    images: list[str]  # One storage key for each label.
    created_at: float

    @property
    def folder(self) -> str:
        return f"galleries/{self.version}"


class Galleries:
    def __init__(self, redis: Redis) -> None:
        self.redis = redis

    def names(self, owner: str) -> list[str]:
        return sorted(cast(list[str], self.redis.hkeys(galleries_key(owner))))

    def get(self, owner: str, name: str) -> GalleryRecord:
        if stored := self.redis.hget(galleries_key(owner), name):
            return GalleryRecord.model_validate_json(stored)
        raise NotFoundError("gallery", f"there is none named {name}. Make it with PUT /v1/galleries/{name}.")

    def replace(self, owner: str, name: str, gallery: GalleryRecord | None) -> bool:
        """Store `gallery` under `name`, or remove it if None. Return whether that name existed."""

        def attempt(pipe: Pipeline) -> bool:
            stored, time = self.redis.hget(galleries_key(owner), name), now(self.redis)
            pipe.multi()
            if gallery:
                pipe.hset(galleries_key(owner), name, gallery.model_dump_json())
                pipe.zrem(TRASH, gallery.folder)
            else:
                pipe.hdel(galleries_key(owner), name)
            # If a reply was lost, the retry finds this same gallery, which must not go in the trash.
            if stored and (old := GalleryRecord.model_validate_json(stored)) != gallery:
                pipe.zadd(TRASH, {old.folder: time + (REPLACED_GRACE_S if gallery else 0)})
            return bool(stored)

        return bool(
            self.redis.transaction(cast(Any, attempt), galleries_key(owner), value_from_callable=True)
        )
