# docs/deployment.md says how to start this. Every setting in docs/settings.md can go into .env.
name: waterline

x-waterline: &waterline
  image: waterline
  pull_policy: never  # only `scheduler` builds it: concurrent builds of one tag race
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: [{path: .env, required: false}]
  environment:
    WATERLINE_DATABASE_URL: postgres://waterline:${POSTGRES_PASSWORD:?put one into .env}@postgres:5432/waterline
    WATERLINE_BROKER_URL: redis://:${REDIS_PASSWORD:?put one into .env}@redis:6379/0
    WATERLINE_DATA: /data
    # The port is published on loopback alone, so whatever connects is this machine's own proxy.
    WATERLINE_TRUSTED_PROXY: "*"
  volumes: [data:/data, models:/models, backups:/backups]
  logging: {driver: local}
  depends_on:
    scheduler: {condition: service_healthy}

x-worker: &worker
  <<: *waterline
  command: [worker]
  stop_grace_period: 15s
  healthcheck:
    test: [CMD, waterline, health, worker]
    interval: 60s
    start_period: 15m  # the first start downloads the models

services:
  web:
    <<: *waterline
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      start_period: 30s

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: waterline-gpu
    build: {context: ., target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  scheduler:
    <<: *waterline
    build: {context: ., target: cpu}
    command: [scheduler]
    healthcheck:
      test: [CMD, waterline, health, scheduler]
      interval: 30s
      start_period: 30m  # it migrates the database first
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: waterline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one into .env}
    command: [postgres, -c, max_connections=200, -c, shared_buffers=256MB]
    shm_size: 256mb
    volumes: [postgres:/var/lib/postgresql/data]
    logging: {driver: local}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432"]
      interval: 5s
      start_period: 60s

  redis:  # it only wakes workers, so it keeps nothing
    image: redis:7
    user: redis
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put one into .env}
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?put one into .env}"]
    logging: {driver: local}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

volumes:
  data:
  models:
  backups:
  postgres:
