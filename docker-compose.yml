# A Temporal cluster with one holdfast worker. See docs/cluster.md.
# Nothing here asks who is calling, so every port stays on loopback.
name: holdfast

x-database: &database
  DB: postgres12
  DB_PORT: "5432"
  POSTGRES_SEEDS: postgres
  POSTGRES_USER: temporal
  POSTGRES_PWD: &password ${POSTGRES_PASSWORD:?choose a password for the database}

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *password
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, since the server that initialises the files listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, temporal]
      interval: 3s
      retries: 40

  schema:
    image: temporalio/admin-tools:1.31.0
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *password
    volumes: [./packaging/compose:/setup:ro]
    entrypoint: [sh, /setup/schema.sh]

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      <<: *database
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /setup/settings.yaml
    volumes: [./packaging/compose:/setup:ro]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, localhost, "7233"]
      interval: 3s
      retries: 40

  namespace:
    image: temporalio/admin-tools:1.31.0
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes: [./packaging/compose:/setup:ro]
    entrypoint: [sh, /setup/namespace.sh]

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8080:8080"]

  worker:
    build: .
    restart: unless-stopped
    depends_on:
      namespace: {condition: service_completed_successfully}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      HOLDFAST_KEY_FILE: /etc/holdfast/holdfast.key
    volumes:
      - ./config:/etc/holdfast:ro
      - ./config/ssh:/var/lib/holdfast-worker/.ssh:ro
      - cache:/var/lib/holdfast-worker
    ports: ["127.0.0.1:9464:9464"]
    stop_grace_period: 60s

volumes:
  database:
  cache:
