"""The names of spans, attributes and metrics that OpenTelemetry's own package does not define.

All others come from `opentelemetry.semconv`. docs/reference/telemetry.md lists both.
"""

from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai

SCOPE = "runwire"
CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# Values of `gen_ai.operation.name`, which also begin span names. Their enum is deprecated.
INVOKE_AGENT = "invoke_agent"
CHAT = "chat"
EXECUTE_TOOL = "execute_tool"

TOKEN_MODALITY = "gen_ai.token.modality"
RUN = "runwire.run.id"
ATTEMPT = "runwire.run.attempt"
OUTCOME = "runwire.outcome"
QUEUE_WAIT = "runwire.queue.wait"

# The span attribute and the counter for each field of `Usage`.
USAGE_ATTRIBUTES = {
    "input_tokens": gen_ai.GEN_AI_USAGE_INPUT_TOKENS,
    "output_tokens": gen_ai.GEN_AI_USAGE_OUTPUT_TOKENS,
    "reasoning_tokens": gen_ai.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS,
    "cached_input_tokens": gen_ai.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS,
    "cache_write_input_tokens": "gen_ai.usage.cache_write.input_tokens",
}
USAGE_METRICS = {
    field: name.replace("gen_ai.", "gen_ai.client.inference.")
    for field, name in USAGE_ATTRIBUTES.items()
}

MODEL_DURATION = "gen_ai.client.inference.duration"
MODEL_FIRST_CHUNK = "gen_ai.client.inference.time_to_first_chunk"
TOOL_DURATION = "gen_ai.execute_tool.duration"
RUN_DURATION = "runwire.run.duration"
RUN_FIRST_TOKEN = "runwire.run.time_to_first_token"
RUNS_QUEUED = "runwire.runs.queued"
FREE_SLOTS = "runwire.slots.free"
WORKERS = "runwire.workers"
RUNS_RUNNING = "runwire.runs.running"
STORE_SIZE = "runwire.store.size"
STORE_USED = "runwire.store.used"
TAKEOVERS = "runwire.takeovers"
VIEWERS = "runwire.viewers"
VIEWERS_DROPPED = "runwire.viewers.dropped"

# LangChain's names for the providers that the conventions call something else.
PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gen_ai",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}

CRON_DELAY = "runwire.cron.delay"
CRON_FAILURES = "runwire.cron.failures"
WEBHOOKS = "runwire.webhooks"
