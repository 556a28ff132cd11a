"""The names of spans, attributes and metrics. docs/reference/telemetry.md lists them.

Stable names come from `opentelemetry.semconv`. Those of GenAI and messaging are here, because they
come and go with that package's releases, and a project must be free to have any of them.
"""

SCOPE = "runwire"
CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# Values of `gen_ai.operation.name`, which also begin span names. Their enum is deprecated.
INVOKE_AGENT = "invoke_agent"
CHAT = "chat"
EXECUTE_TOOL = "execute_tool"

AGENT_NAME = "gen_ai.agent.name"
AGENT_VERSION = "gen_ai.agent.version"
CONVERSATION_ID = "gen_ai.conversation.id"
INPUT_MESSAGES = "gen_ai.input.messages"
OPERATION_NAME = "gen_ai.operation.name"
OUTPUT_MESSAGES = "gen_ai.output.messages"
PROVIDER_NAME = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
REQUEST_STREAM = "gen_ai.request.stream"
RESPONSE_FINISH_REASONS = "gen_ai.response.finish_reasons"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
TOOL_CALL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_CALL_RESULT = "gen_ai.tool.call.result"
TOOL_NAME = "gen_ai.tool.name"
MESSAGING_DESTINATION_NAME = "messaging.destination.name"
MESSAGING_DESTINATION_TEMPLATE = "messaging.destination.template"
MESSAGING_OPERATION_NAME = "messaging.operation.name"
MESSAGING_OPERATION_TYPE = "messaging.operation.type"
MESSAGING_SYSTEM = "messaging.system"
TOKEN_MODALITY = "gen_ai.token.modality"
RUN = "runwire.run.id"
ATTEMPT = "runwire.run.attempt"
OUTCOME = "runwire.outcome"
QUEUE_WAIT = "runwire.queue.wait"

# The span attribute and the counter for each field of `Usage`.
USAGE_ATTRIBUTES = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "cached_input_tokens": "gen_ai.usage.cache_read.input_tokens",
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
NATS_REACHABLE = "runwire.nats.reachable"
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
