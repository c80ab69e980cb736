# Postgres, Redis, the migration, the API and workers. docs/guides/serving.md says how to start them.
name: everwas

x-everwas: &everwas
  build: .
  image: everwas
  init: true
  environment:
    EVERWAS_URL: postgresql://everwas@postgres/everwas
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, such as in .env}
    EVERWAS_REDIS_URL: redis://redis:6379/0
    EVERWAS_EMBEDDER: ${EVERWAS_EMBEDDER:-}
    EVERWAS_EXTRACTOR: ${EVERWAS_EXTRACTOR:-}
    EVERWAS_OPENAI_URL: ${EVERWAS_OPENAI_URL:-}
    EVERWAS_OPENAI_KEY: ${EVERWAS_OPENAI_KEY:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    EVERWAS_EMBEDDER_URL: ${EVERWAS_EMBEDDER_URL:-}
    EVERWAS_EMBEDDER_KEY: ${EVERWAS_EMBEDDER_KEY:-}
  volumes:
    - models:/var/cache/everwas
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-served: &served
  <<: *everwas
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    shm_size: 1g
    environment:
      POSTGRES_USER: everwas
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, such as in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the server that sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, everwas]
      interval: 3s
      retries: 30

  # It carries only wake-ups, which Postgres can replace, so it keeps nothing.
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    user: redis
    command: [redis-server, --save, "", --protected-mode, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 3s
      retries: 30

  migrate:
    <<: *everwas
    command: [everwas, db, upgrade]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *served
    command: [everwas, serve, --host, 0.0.0.0, --port, "8770"]
    ports:
      - 127.0.0.1:${EVERWAS_PORT:-8770}:8770
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8770/health')"]
      interval: 10s
      start_period: 20s

  worker:
    <<: *served
    command: [everwas, worker]
    healthcheck:
      test: [CMD, everwas, status]
      interval: 60s
      start_period: 20s

volumes:
  postgres:
  models:
