"""Every span, attribute and metric name. docs/telemetry.md says which conventions they follow."""

SCOPE = "runwire"
CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# Operations, which also begin the names of their spans.
SEND = "send"
PROCESS = "process"
INVOKE_AGENT = "invoke_agent"
CHAT = "chat"
EXECUTE_TOOL = "execute_tool"

ERROR_TYPE = "error.type"

HTTP_METHOD = "http.request.method"
HTTP_ROUTE = "http.route"
HTTP_STATUS = "http.response.status_code"
URL_PATH = "url.path"
URL_SCHEME = "url.scheme"

MESSAGING_SYSTEM = "messaging.system"
MESSAGING_OPERATION = "messaging.operation.name"
MESSAGING_OPERATION_TYPE = "messaging.operation.type"
MESSAGING_DESTINATION = "messaging.destination.name"
MESSAGING_TEMPLATE = "messaging.destination.template"

OPERATION = "gen_ai.operation.name"
AGENT = "gen_ai.agent.name"
CONVERSATION = "gen_ai.conversation.id"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
REQUEST_STREAM = "gen_ai.request.stream"
RESPONSE_MODEL = "gen_ai.response.model"
FINISH_REASONS = "gen_ai.response.finish_reasons"
FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
TOKEN_MODALITY = "gen_ai.token.modality"
TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL = "gen_ai.tool.call.id"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"

RUN = "runwire.run.id"
ATTEMPT = "runwire.run.attempt"
OUTCOME = "runwire.outcome"
QUEUE_WAIT = "runwire.queue.wait"

_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
    "cached_input_tokens": "cache_read.input_tokens",
    "cache_write_input_tokens": "cache_write.input_tokens",
}
# Both by the field of `Usage`.
USAGE_ATTRIBUTES = {field: f"gen_ai.usage.{name}" for field, name in _TOKENS.items()}
USAGE_METRICS = {field: f"gen_ai.client.inference.usage.{name}" for field, name in _TOKENS.items()}

MODEL_DURATION = "gen_ai.client.inference.duration"
MODEL_FIRST_CHUNK = "gen_ai.client.inference.time_to_first_chunk"
TOOL_DURATION = "gen_ai.execute_tool.duration"
RUN_DURATION = "runwire.run.duration"
RUN_FIRST_TOKEN = "runwire.run.time_to_first_token"
RUNS_QUEUED = "runwire.runs.queued"
RUNS_RUNNING = "runwire.runs.running"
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
