# Turns compose.yaml's Postgres into a Citus coordinator with two workers. Give both files:
#   docker compose -f compose.yaml -f compose.citus.yaml up -d
x-node: &node
  image: everwas-citus
  build:
    dockerfile_inline: |
      FROM citusdata/citus:14.0.0
      RUN apt-get update && apt-get install --yes --no-install-recommends postgresql-$$PG_MAJOR-pgvector
  restart: unless-stopped
  shm_size: 1g
  command: [postgres, -c, wal_level=logical, -c, citus.enable_statistics_collection=off]
  environment:
    POSTGRES_USER: everwas
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, such as in .env}
    PGPASSWORD: ${POSTGRES_PASSWORD}  # With which the servers log in to each other.
  healthcheck:
    test: [CMD, pg_isready, --host, 127.0.0.1, --username, everwas]
    interval: 3s
    retries: 30

services:
  postgres: *node

  shards-1:
    <<: *node
    volumes: [shards-1:/var/lib/postgresql]

  shards-2:
    <<: *node
    volumes: [shards-2:/var/lib/postgresql]

  # Each of these statements does nothing the second time.
  join:
    image: everwas-citus
    pull_policy: never
    environment:
      PGHOST: postgres
      PGUSER: everwas
      PGPASSWORD: ${POSTGRES_PASSWORD}
    command:
      - psql
      - --set=ON_ERROR_STOP=1
      - --command=CREATE EXTENSION IF NOT EXISTS citus
      - --command=SELECT citus_set_coordinator_host('postgres', 5432)
      - --command=SELECT citus_add_node('shards-1', 5432)
      - --command=SELECT citus_add_node('shards-2', 5432)
    depends_on:
      postgres: {condition: service_healthy}
      shards-1: {condition: service_healthy}
      shards-2: {condition: service_healthy}

  migrate:
    command: [sh, -c, everwas db upgrade && everwas db distribute]
    depends_on:
      join: {condition: service_completed_successfully}

volumes:
  shards-1:
  shards-2:
