"""Every setting. Each is the environment variable `RESTORA_` plus its name in capitals."""

from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import (
    Field,
    IPvAnyNetwork,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from restora.errors import SetupError
from restora.limits import SEGMENT_FRAMES, Limits
from restora.tasks.params import Keyword
from restora.validation import input_error

Endpoint = Annotated[str | None, Field(pattern="^https?://")]
Prefixes = Annotated[list[Annotated[str, Field(pattern="^s3://[^/]")]], NoDecode]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="RESTORA_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    api_keys: Annotated[list[SecretStr], NoDecode] = []
    key_owners: Annotated[list[str], NoDecode] = []
    requests_a_minute: PositiveInt = 6000
    max_queued_jobs: PositiveInt = 100_000
    max_waiting_clients: PositiveInt = 500
    max_open_uploads: PositiveInt = 500
    max_kept_uploads: PositiveInt = 1000
    max_kept_upload_bytes: PositiveInt = 200_000_000_000
    upload_retention_s: PositiveInt = 86_400
    cors_origins: Annotated[list[str], NoDecode] = []
    stall_s: PositiveFloat = 30
    min_free_bytes: NonNegativeInt = 1_000_000_000
    upload_stall_s: PositiveInt = 60
    retention_s: PositiveInt = 7 * 86_400
    orphan_grace_s: PositiveInt = 30 * 86_400
    webhook_networks: Annotated[list[IPvAnyNetwork], NoDecode] = []
    max_wait_s: PositiveInt = 300
    data_dir: Path = Field(default_factory=lambda: user_data_path("restora"))
    redis_url: str | None = Field(None, pattern="^(redis|rediss|unix)://")
    storage_url: str | None = None
    s3_endpoint: Endpoint = None
    s3_public_endpoint: Endpoint = None
    s3_region: str | None = None
    s3_access_key_id: str | None = None
    s3_secret_access_key: SecretStr | None = None
    input_prefixes: Prefixes = []
    output_prefixes: Prefixes = []
    segment_frames: int = Field(SEGMENT_FRAMES, ge=16)
    log_format: Annotated[Literal["text", "json"], Keyword] = "text"
    health_file: Path | None = None
    model_dir: Path | None = None
    device: str = "auto"
    workers: PositiveInt | None = None
    long_workers: NonNegativeInt = 1
    express_workers: NonNegativeInt | None = None
    long_niceness: int = Field(15, ge=0, le=19)
    threads: PositiveInt | None = None
    read_ahead: bool | None = None

    @field_validator(
        "api_keys",
        "key_owners",
        "cors_origins",
        "webhook_networks",
        "input_prefixes",
        "output_prefixes",
        mode="before",
    )
    @classmethod
    def _split(cls, keys: Any) -> Any:
        return [key.strip() for key in keys.split(",") if key.strip()] if isinstance(keys, str) else keys

    @field_validator("key_owners")
    @classmethod
    def _one_owner_per_key(cls, owners: list[str], info: ValidationInfo) -> list[str]:
        if owners and len(owners) != len(info.data.get("api_keys", [])):
            raise ValueError("it must name one owner for each of RESTORA_API_KEYS, in the same order")
        return owners

    @field_validator("data_dir", "model_dir")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("s3_secret_access_key")
    @classmethod
    def _secret_needs_key_id(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if bool(secret) != bool(info.data.get("s3_access_key_id")):
            raise ValueError("it and RESTORA_S3_ACCESS_KEY_ID must be set together")
        return secret

    def required_redis_url(self) -> str:
        if not self.redis_url:
            raise SetupError("Set RESTORA_REDIS_URL, or run `restora serve`, which brings its own broker.")
        return self.redis_url


def load_settings(**flags: Any) -> Settings:
    """The environment's settings, overridden by the command-line `flags` that are not None."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        faults = (
            str(input_error([f"RESTORA_{fault['loc'][0]}".upper()], fault["msg"])) for fault in error.errors()
        )
        raise SetupError(" ".join(faults)) from None  # The cause would print the value, which may be secret.
