"""Prefect tasks: thin verbs over the library, and the only code that talks to MLflow."""
