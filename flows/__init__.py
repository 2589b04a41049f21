"""Prefect flows, which only wire tasks."""
