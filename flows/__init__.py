"""Prefect flows, which only wire tasks."""

from dre.pipeline.state import NO_TELEMETRY, set_defaults

set_defaults(NO_TELEMETRY)
