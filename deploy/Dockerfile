# One image for MLflow, Prefect and the worker, so that their versions agree. Build it from the project's root.
FROM python:3.11-slim

# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

COPY requirements.lock /source/
RUN pip install --no-cache-dir --requirement /source/requirements.lock
COPY . /source
RUN pip install --no-cache-dir --no-deps /source

RUN useradd --create-home --uid 1000 dre && install --directory --owner dre /state /job
USER dre
WORKDIR /job
ENV PREFECT_SERVER_ANALYTICS_ENABLED=false DO_NOT_TRACK=1 MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=""
CMD ["dre", "--help"]
