"""OpenTelemetry traces. A request's spans are made from its timeline, once it has its answer."""

import os
import time
from collections.abc import Callable
from itertools import pairwise

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from modelet.logs import choice
from modelet.server.telemetry.observers import RequestRecord
from modelet.serving.pipeline import ServedPipeline
from modelet.timeline import StepSpan

_STAGES = ("decode", "queue", "run", "encode")
# Text Embeddings Inference has 424 for a model that fails.
_SERVERS_FAULTS = (424, "INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED", "UNIMPLEMENTED")


class Traces:
    def __init__(self, revision: str | None) -> None:
        ours = {"service.name": "modelet"} | ({"modelet.revision": revision} if revision else {})
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(_exporter()))
        self._tracer = self._provider.get_tracer("modelet")
        self._propagator = TraceContextTextMapPropagator()

    def close(self) -> None:
        self._provider.shutdown()

    def observe(self, record: RequestRecord) -> None:
        timeline, epoch = record.timeline, time.time() - time.perf_counter()

        def nanoseconds(moment: float) -> int:
            return int((epoch + moment) * 1e9)

        carrier = {name: record.header(name) for name in ("traceparent", "tracestate")}
        span = self._tracer.start_span(
            f"{record.protocol} {record.operation}".strip(),
            self._propagator.extract({name: value for name, value in carrier.items() if value}),
            SpanKind.SERVER,
            start_time=nanoseconds(timeline.arrived),
        )
        if not span.is_recording():
            return
        span.set_attributes(_attributes(record))
        status = record.status
        if status in _SERVERS_FAULTS or (isinstance(status, int) and status >= 500):
            span.set_status(StatusCode.ERROR)
        if timeline.ran:
            is_pipeline = isinstance(record.model, ServedPipeline)
            moments = timeline.arrived, timeline.queued, timeline.running, timeline.ran
            spans = pairwise(map(nanoseconds, (*moments, record.ended)))
            for stage, (start, end) in zip(_STAGES, spans, strict=True):
                if is_pipeline and stage in ("queue", "run"):  # Each step has its own.
                    continue
                self._tracer.start_span(stage, set_span_in_context(span), start_time=start).end(end)
        for step in timeline.steps or ():
            self._add_step(span, step, nanoseconds)
        span.end(nanoseconds(record.ended))

    def _add_step(self, request: Span, step: StepSpan, nanoseconds: Callable[[float], int]) -> None:
        started, ended = nanoseconds(step.started), nanoseconds(step.ended)
        attributes: dict[str, str | int] = {
            **({"modelet.pipeline": step.pipeline} if step.pipeline else {}),
            "modelet.step.outcome": step.outcome,
            "modelet.model": step.model,
            "modelet.model.version": step.version,
        }
        name = f"step {step.step}" if step.pipeline else f"call {step.model}"
        parent = set_span_in_context(request)
        span = self._tracer.start_span(name, parent, attributes=attributes, start_time=started)
        if step.outcome == "failed":
            span.set_status(StatusCode.ERROR)
        if step.running:
            running, inside = nanoseconds(step.running), set_span_in_context(span)
            self._tracer.start_span("queue", inside, start_time=started).end(running)
            self._tracer.start_span("run", inside, start_time=running).end(ended)
        span.end(ended)


def _attributes(record: RequestRecord) -> dict[str, str | int]:
    is_http = isinstance(record.status, int)
    attributes = {f"{'http' if is_http else 'rpc'}.response.status_code": record.status}
    if model := record.model:
        attributes |= {"modelet.model": model.name, "modelet.model.version": model.version}
    if request_id := record.timeline.request_id:
        attributes["modelet.request_id"] = request_id[:128]
    return attributes


def _exporter() -> SpanExporter:
    own = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
    variable = own if os.environ.get(own) else "OTEL_EXPORTER_OTLP_PROTOCOL"
    if choice(variable, ("http/protobuf", "grpc"), "http/protobuf") == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter()
