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


class ConnectionSettings(LogSettings):
    """How to reach a deployment."""

    nats: str = Field("nats://127.0.0.1:4222", description="NATS URL, or several with commas.")
    nats_token: str = Field("", description="A token for NATS. A password goes in the URL.")
    nats_creds: str = Field("", description="A NATS credentials file.")
    nats_ca: str = Field("", description="Certificates to trust for TLS to NATS.")
    nats_cert: str = Field("", description="A client certificate for TLS to NATS.")
    nats_key: str = Field("", description="The key of that certificate.")
    prefix: str = Field(
        "runwire",
        pattern=r"^[A-Za-z0-9_-]{1,32}$",
        description="First token of every subject, so that deployments can share a server.",
    )


class BusSettings(ConnectionSettings):
    """For the processes that create streams."""

    replicas: int = Field(1, ge=1, le=5, description="Copies of each stream, in a cluster.")

    shards: int = Field(
        1,
        ge=1,
        le=256,
        description="Streams for events and for checkpoints. Set when they are created.",
    )
    retention: Seconds = Field(
        7 * 86400, description="Seconds that events are kept. Set when the stream is created."
    )


class ProbedSettings(ConnectionSettings):
    metrics_host: str = Field("127.0.0.1", description="Address for --metrics-port.")
    metrics_port: int = Field(
        0, ge=0, le=65535, description="A port for /metrics, /healthz and /readyz. 0 means none."
    )


class ServiceSettings(BusSettings, ProbedSettings):
    drain_timeout: Seconds = Field(25, description="Seconds that SIGTERM waits for open work.")


class EdgeSettings(ServiceSettings):
    host: str = Field("127.0.0.1", description="Address to listen on.")
    port: int = Field(8420, ge=0, le=65535, description="Port to listen on.")
    cors_origins: str = Field(
        "", description="Origins that may call the edge, with commas. `local` means localhost."
    )
    project: str = Field("", description="The langgraph.json whose `auth` and `http` apply.")
    client_keys: str = Field(
        "", description="The context and config keys that clients may set, with commas, or *."
    )

    langgraph_api: bool = Field(False, description="Serve the LangGraph server API at the root.")
    a2a: bool = Field(False, description="Serve each agent over A2A, at /a2a/{agent}.")
    mcp: bool = Field(False, description="Serve each agent as an MCP tool, at /mcp.")
    webhook_url: str = Field("", description="Gets each run that fails or waits for a person.")
    webhook_secret: str = Field("", description="Signs clients' webhooks. Spaces separate several.")
    operator_webhook_secret: str = Field("", description="Signs those to --webhook-url likewise.")
    jwt_secret: str = Field("", description="Accept JWTs signed with this, by HS256.")
    jwt_previous_secret: str = Field("", description="Accept those too, during a rotation.")
    jwks_url: str = Field("", description="Accept JWTs signed by the keys at this URL.")
    jwt_issuer: str = Field("", description="The `iss` that a JWT must have.")
    jwt_audience: str = Field("", description="The `aud` that a JWT must have.")
    api_keys: str = Field("", description="NAME:KEY or NAME:KEY:admin, with commas.")
    admin_scope: str = Field("runwire:admin", min_length=1, description="It sees every thread.")
    admin_claim: str = Field(
        "", description="A JWT claim, such as roles, that can also hold --admin-scope."
    )
    allow_unauthenticated: bool = Field(
        False, description="With no authentication set, serve beyond loopback all the same."
    )
    dev: bool = Field(
        False, description="Set by `runwire dev`. With no authentication, serve admins' routes too."
    )
    console: bool = Field(True, description="Serve the console at /.")
    max_body: int = Field(32 << 20, ge=1024, description="Bytes in a request's body.")
    max_depth: int = Field(64, ge=4, le=200, description="Levels of nesting in an input.")
    # Three ids travel in the headers of a NATS message, at up to 12 bytes a character.
    max_id_length: int = Field(256, ge=36, le=384, description="Characters in an id.")
    max_messages: int = Field(50_000, ge=1, description="Messages in an input.")

    max_values: int = Field(1_000_000, ge=1000, description="JSON values in a request's body.")
    max_queued: int = Field(100, ge=1, description="Runs that may wait on one thread.")
    max_rate: int = Field(6000, ge=0, description="Requests a minute for each user. 0: any.")
    max_streams: int = Field(500, ge=0, description="Open streams for each user. 0: any.")

    daily_tokens: int = Field(0, ge=0, description="Tokens a UTC day for each user. 0: any.")
    approval_timeout: float = Field(
        0, ge=0, le=1e9, description="Seconds that an approval or a question stays open. 0: any."
    )
    needs_approver: str = Field(
        "", description="The tools that only an approver or an admin can approve, with commas."
    )
    max_descendants: int = Field(
        500, ge=0, description="Threads that one run may start, at any depth."
    )
    prices: str = Field("", description="A JSON file of prices that override the built-in ones.")
    index_dir: str = Field(
        "", description="A folder for the index of threads. By default temporary."
    )
    thread_ttl: float = Field(
        0, ge=0, allow_inf_nan=False, description="Delete threads idle this many seconds. 0: never."
    )
    keepalive: Seconds = Field(15, description="Seconds between comments on a silent stream.")
    queue_timeout: Seconds = Field(3600, description="Seconds that a run may wait to start.")
    viewer_buffer: int = Field(
        4 << 20, ge=1024, description="Bytes that a viewer may fall behind before it is dropped."
    )

    snapshot_buffer: int = Field(
        128 << 20, ge=1024, description="Bytes of history that the edge sends at a time, in all."
    )

    @property
    def approvers_tools(self) -> list[str]:
        return sorted(set(self.needs_approver.replace(",", " ").split()))


class WorkerSettings(ServiceSettings):
    processes: int = Field(1, ge=1, le=256, description="Graph processes under one supervisor.")

    concurrency: int = Field(64, ge=1, description="Runs at a time in each graph process.")
    user_share: float = Field(
        0.75, gt=0, le=1, description="The part of the slots that one user may fill."
    )
    stall_timeout: float = Field(
        0,
        ge=0,
        allow_inf_nan=False,
        description="Seconds that a graph process's event loop may be blocked. 0: --run-timeout.",
    )
    tick: Seconds = Field(0.04, description="Seconds between writes of a run's events.")
    lease: float = Field(
        2, ge=0.5, le=600, description="Seconds of silence before a worker is suspected dead."
    )
    run_timeout: Seconds = Field(3600, description="Seconds that a run may take.")
    max_run_tokens: int = Field(0, ge=0, description="Tokens after which a run pauses. 0: any.")
    max_run_cost: float = Field(
        0, ge=0, allow_inf_nan=False, description="US dollars after which a run pauses. 0: any."
    )
    prices: str = Field("", description="A JSON file of prices that override the built-in ones.")
    retry_for: float = Field(
        300, ge=0, le=1e9, description="Seconds that a run waits for a busy provider."
    )
    agent_version: str = Field(
        "", description="The name of this release. By default, a digest of the code."
    )
    scoped_store: bool = Field(
        True, description="Apply the namespaces of a project's `@auth.on.store` inside its graphs."
    )
    artifacts: bool = Field(False, description="Send the artifacts of tool results to viewers.")

    show_errors: bool = Field(False, description="Send clients the text of an agent's exception.")
    record_prompts: bool = Field(
        False, description="Keep what each model call was sent, for admins, for --retention."
    )
    max_attempts: int = Field(3, ge=1, description="Processes that one run may lose.")

    debug_port: int = Field(
        0, ge=0, le=65535, description="A loopback port for a Python debugger. 0 means none."
    )
    wait_for_client: bool = Field(False, description="Load the agents once a debugger attaches.")
