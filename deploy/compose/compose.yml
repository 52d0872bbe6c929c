# Runs longhold and all its services on one host. docs/guides/deploy.md says what to put beside this file.
x-checks: &checks
  interval: 30s
  timeout: 20s
  retries: 3
  start_period: 60s

x-longhold: &longhold
  build: {context: ../.., dockerfile: deploy/Dockerfile, target: longhold}
  init: true
  restart: unless-stopped
  environment:
    LONGHOLD_CONFIG: /etc/longhold/longhold.toml
    LONGHOLD_CATALOG_URL: postgresql://longhold:${POSTGRES_PASSWORD:?}@postgres:5432/longhold
    LONGHOLD_BROKER_URL: amqp://longhold:${RABBITMQ_PASSWORD:?}@rabbitmq:5672/longhold
    LONGHOLD_REDIS_URL: redis://redis:6379/0
    LONGHOLD_WEB_URL: ${PUBLIC_URL:?}
  volumes:
    - ./longhold.toml:/etc/longhold/longhold.toml:ro
    - home:/var/lib/longhold
    - store:/srv/longhold/store
    - upload:/srv/longhold/upload
    - receipts:/srv/longhold/receipts
  depends_on:
    postgres: {condition: service_healthy}
    rabbitmq: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  web:
    <<: *longhold
    command: [run, web]
    healthcheck:
      <<: *checks
      test: [CMD, longhold, health, web]

  loader:
    <<: *longhold
    command: [run, loader]
    healthcheck:
      <<: *checks
      test: [CMD, longhold, health, loader]

  transfer:
    <<: *longhold
    command: [run, index, transfer-put, transfer-get, retriever]
    healthcheck:
      <<: *checks
      test: [CMD, longhold, health, transfer-put]

  care:
    <<: *longhold
    command: [run, scheduler, purger, archive-put, archive-get, auditor, stats, logger]
    healthcheck:
      <<: *checks
      test: [CMD, longhold, health, stats]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: longhold
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [catalog:/var/lib/postgresql/data]
    healthcheck:
      <<: *checks
      interval: 5s
      test: [CMD, pg_isready, --host=127.0.0.1, --username=longhold]

  rabbitmq:
    image: rabbitmq:3
    hostname: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: longhold
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?}
      RABBITMQ_DEFAULT_VHOST: longhold
    volumes: [broker:/var/lib/rabbitmq]
    healthcheck:
      <<: *checks
      interval: 10s
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/5672"]

  redis:
    image: redis:7
    restart: unless-stopped
    healthcheck:
      <<: *checks
      interval: 5s
      test: [CMD, redis-cli, ping]

  clamav:
    image: clamav/clamav:stable
    restart: unless-stopped
    volumes:
      - ./clamd.conf:/etc/clamav/clamd.conf:ro
      - signatures:/var/lib/clamav
    healthcheck:
      <<: *checks
      start_period: 10m
      test: [CMD, clamdscan, --ping=1]

  nginx:
    image: nginx:stable
    restart: unless-stopped
    command:
      - sh
      - -c
      - sed s/127.0.0.1:8000/web:8000/ /etc/longhold/nginx.conf >/etc/nginx/conf.d/default.conf && exec nginx -g 'daemon off;'
    ports: ["443:443"]
    volumes:
      - ../nginx.conf:/etc/longhold/nginx.conf:ro
      - ./tls:/etc/ssl/longhold:ro
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, curl, --fail, --silent, --insecure, "https://127.0.0.1:443/probe/ready"]

  sftp:
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: sftp}
    restart: unless-stopped
    # The depositor's public keys are copied, because sshd accepts them only from a file that root owns.
    command:
      - sh
      - -ec
      - >-
        test -f /var/lib/ssh/key || ssh-keygen -q -t ed25519 -N '' -f /var/lib/ssh/key;
        install -D -m 644 /etc/longhold/depositor.pub /etc/ssh/depositors/depositor;
        exec /usr/sbin/sshd -D -e -p 22 -h /var/lib/ssh/key
    ports: ["2222:22"]
    volumes:
      - ./depositor.pub:/etc/longhold/depositor.pub:ro
      - host-key:/var/lib/ssh
      - upload:/srv/sftp/depositor/upload
      - receipts:/srv/sftp/depositor/receipts:ro
    # The first container that mounts a volume decides who owns it, so a longhold container must start first.
    depends_on: [care]
    healthcheck:
      <<: *checks
      test: [CMD, ssh-keyscan, -p, "22", 127.0.0.1]

volumes: {home: {}, store: {}, upload: {}, receipts: {}, catalog: {}, broker: {}, signatures: {}, host-key: {}}
