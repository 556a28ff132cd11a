"""Settings. Each field is a flag, and a `RUNWIRE_*` variable of the same name."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class LogSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    log_format: Literal["text", "json"] = Field("text", description="The form of log lines.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least level of Runwire's own log lines."
    )


class LinkSettings(LogSettings):
    """How to reach a deployment."""

    nats: str = Field("nats://127.0.0.1:4222", description="NATS URL, or several with commas.")
    prefix: str = Field(
        "runwire",
        pattern=r"^[A-Za-z0-9_-]{1,32}$",
        description="First token of every subject, so that deployments can share a server.",
    )


class BusSettings(LinkSettings):
    """For the processes that create streams."""

    replicas: int = Field(1, ge=1, le=5, description="Copies of each stream, in a cluster.")
    retention: Seconds = Field(
        7 * 86400, description="Seconds that events are kept. Set when the stream is created."
    )


class ServiceSettings(BusSettings):
    drain_timeout: Seconds = Field(25, description="Seconds that SIGTERM waits for open work.")
    metrics_host: str = Field("127.0.0.1", description="Address for --metrics-port.")
    metrics_port: int = Field(
        0, ge=0, le=65535, description="A port for /metrics, /healthz and /readyz. 0 means none."
    )


class EdgeSettings(ServiceSettings):
    host: str = Field("127.0.0.1", description="Address to listen on.")
    port: int = Field(8420, ge=0, le=65535, description="Port to listen on.")
    cors_origins: str = Field(
        "", description="Origins that may call the edge, with commas. `local` means localhost."
    )
    keepalive: Seconds = Field(15, description="Seconds between comments on a silent stream.")
    queue_timeout: Seconds = Field(3600, description="Seconds that a run may wait to start.")
    viewer_buffer: int = Field(
        4 << 20, ge=1024, description="Bytes that a viewer may fall behind before it is dropped."
    )


class WorkerSettings(ServiceSettings):
    concurrency: int = Field(64, ge=1, description="Runs at a time.")
    tick: Seconds = Field(0.04, description="Seconds between writes of a run's events.")
    lease: float = Field(
        2, ge=0.5, le=600, description="Seconds of silence before a worker is suspected dead."
    )
    run_timeout: Seconds = Field(3600, description="Seconds that a run may take.")
    max_attempts: int = Field(3, ge=1, description="Workers that may die on one run.")
