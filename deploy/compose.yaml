# PostgreSQL, MLflow, Prefect and a worker that retrains each night. See docs/deployment.md.
name: dre

x-dre: &dre
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped

x-client: &client
  DRE_HOME: /state
  DRE_JOB: /job
  MLFLOW_TRACKING_URI: http://mlflow:5000
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: &login dre:${PREFECT_PASSWORD:?choose a password for Prefect}

x-health: &health
  interval: 5s
  retries: 60

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: dre
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which opens only when the databases have been made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432"]

  mlflow:
    <<: *dre
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 2 --artifacts-destination /state/artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://dre@postgres:5432/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      # Apart from the URL, so that it may hold any character.
      PGPASSWORD: *password
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/state"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *dre
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_HOME: /state
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://dre@postgres:5432/prefect
      PGPASSWORD: *password
      PREFECT_SERVER_API_AUTH_STRING: *login
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_UI_STATIC_DIRECTORY: /state/pages
      # In memory, a restart would lose the lease of a run under way, and its slot would stay taken.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/state"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]

  register:
    <<: *dre
    restart: "no"
    command: >-
      sh -c "prefect work-pool create dre --type process --overwrite &&
      prefect --no-prompt deploy --all --prefect-file /deploy/prefect.yaml"
    environment: *client
    volumes: ["./prefect.yaml:/deploy/prefect.yaml:ro"]
    depends_on:
      prefect: {condition: service_healthy}

  worker:
    <<: *dre
    command: prefect worker start --pool dre
    environment: *client
    volumes:
      - ${DRE_JOB:?name the folder that holds dre.toml}:/job
      - worker:/state
    depends_on:
      mlflow: {condition: service_healthy}
      register: {condition: service_completed_successfully}

volumes:
  postgres:
  mlflow:
  prefect:
  worker:
