# Put RESTORA_API_KEYS, REDIS_PASSWORD and any other settings in .env; docs/production.md says how.
name: restora

x-part: &part
  env_file:
    - path: .env
      required: false
  environment:
    RESTORA_API_KEYS: ${RESTORA_API_KEYS:?set it in .env}
    RESTORA_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  volumes:
    - files:/data
  depends_on:
    redis:
      condition: service_healthy
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  redis:
    image: redis:7.2-alpine
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
    volumes:
      - redis:/data
    restart: unless-stopped

  api:
    <<: *part
    build: { context: ., dockerfile: docker/Dockerfile, target: api }
    ports:
      - 127.0.0.1:8000:8000 # For a TLS proxy on this host.

  worker:
    <<: *part
    build: { context: ., dockerfile: docker/Dockerfile, target: worker-cpu }
    command: [restora, worker, --queues, quick]

  long-worker:
    <<: *part
    build: { context: ., dockerfile: docker/Dockerfile, target: worker-cpu }
    command: [restora, worker, --queues, long]
    cpu_shares: 64 # Quick jobs get the cores first. Niceness does not count between containers.

  gpu-worker:
    <<: *part
    profiles: [gpu]
    build: { context: ., dockerfile: docker/Dockerfile, target: worker-cuda }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu, compute, utility, video] }

volumes:
  files:
  redis:
