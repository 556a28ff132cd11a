"""An OTLP receiver, over HTTP and gRPC."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from aiohttp import web
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_rpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as traces_rpc

from tests.support.processes import eventually, free_port


def plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


@dataclass
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    links: list
    failed: bool
    attributes: dict


class Collector:
    async def __aenter__(self):
        self.spans, self.metrics, self.raw = [], {}, b""
        self._port, self._grpc_port = free_port(), free_port()
        app = web.Application(client_max_size=1 << 26)
        app.router.add_post("/v1/{signal}", self._posted)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._grpc = grpc.server(ThreadPoolExecutor(1))
        traces_rpc.add_TraceServiceServicer_to_server(self, self._grpc)
        metrics_rpc.add_MetricsServiceServicer_to_server(self, self._grpc)
        self._grpc.add_insecure_port(f"127.0.0.1:{self._grpc_port}")
        self._grpc.start()
        return self

    async def __aexit__(self, *error):
        self._grpc.stop(0).wait()
        await self._runner.cleanup()

    def env(self, protocol="http/protobuf"):
        port = self._grpc_port if protocol == "grpc" else self._port
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "20",
            "OTEL_METRIC_EXPORT_INTERVAL": "200",
        }

    async def _posted(self, request):
        is_traces = request.match_info["signal"] == "traces"
        kind = (
            traces.ExportTraceServiceRequest if is_traces else metrics.ExportMetricsServiceRequest
        )
        self.Export(kind.FromString(await request.read()), None)
        return web.Response(content_type="application/x-protobuf")

    def Export(self, request, context):
        self.raw += request.SerializeToString()
        if isinstance(request, metrics.ExportMetricsServiceRequest):
            for resource in request.resource_metrics:
                self.metrics |= {m.name: m for s in resource.scope_metrics for m in s.metrics}
            return metrics.ExportMetricsServiceResponse()
        for resource in request.resource_spans:
            service = plain(resource.resource.attributes)["service.name"]
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                links = [link.trace_id.hex() for link in span.links]
                failed = span.status.code == span.status.STATUS_CODE_ERROR
                about = plain(span.attributes)
                self.spans.append(Span(service, span.name, *ids, links, failed, about))
        return traces.ExportTraceServiceResponse()

    async def trace(self, trace_id):
        """Once the outermost spans of the edge and of a worker have come."""

        def found():
            spans = [span for span in self.spans if span.trace == trace_id]
            return {"POST", "process"} <= {span.name.split()[0] for span in spans} and spans

        return await eventually(found)


def tree(spans, parent=None):
    """The lines of an outline, with siblings in the order of their names."""
    ids = {span.id for span in spans}
    level = [s for s in spans if (s.parent == parent if parent else s.parent not in ids)]
    branches = [[s.name, *(f"  {line}" for line in tree(spans, s.id))] for s in level]
    return [line for branch in sorted(branches) for line in branch]
