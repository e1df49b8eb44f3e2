# The whole system on one machine. Run ./make-secrets.sh first; see docs/reference/deployment.md.
# Ports are published on loopback only.
name: mngs

x-mngs: &mngs
  image: mngs:0.1.0
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run make-secrets.sh}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run make-secrets.sh}
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-tls: &tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/dask.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/dask.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /run/secrets/dask.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/dask.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /run/secrets/dask.key
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/dask.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /run/secrets/dask.key

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, -h, 0.0.0.0, -p, "5432"]
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make-secrets.sh}
      PGDATA: /var/lib/postgresql/data
    expose: ["5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -p, "5432", -U, prefect]
      interval: 2s
      retries: 60

  prefect:
    <<: *mngs
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?run make-secrets.sh}@postgres:5432/postgres
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?run make-secrets.sh}
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      # In memory, the slot of a run that was killed with the server would stay taken for ever.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /var/lib/mngs/ui
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/var/lib/mngs"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 2m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway listens beyond the container. The first upload creates its bucket.
    command: [
      server, -dir, /data, -ip, 127.0.0.1, -master.telemetry=false,
      -master.volumePreallocate=false, -master.volumeSizeLimitMB=1024, -master.electionTimeout=1s,
      -master.port, "9333", -master.port.grpc, "19333",
      -volume.max=0, -volume.preStopSeconds=0, -volume.port, "8080", -volume.port.grpc, "18080",
      -filer.port, "8888", -filer.port.grpc, "18888", -filer.localSocket, /data/filer.sock,
      -s3, -s3.ip.bind, 0.0.0.0, -s3.port, "9000", -s3.port.grpc, "19000",
      -s3.localSocket, /data/s3.sock, -s3.port.iceberg=0, -s3.iam=false,
    ]
    environment:
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run make-secrets.sh}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run make-secrets.sh}
    expose: ["8080", "8888", "9333", "18080", "18888", "19000", "19333"]
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["seaweedfs:/data"]
    stop_grace_period: 1m

  scheduler:
    <<: *mngs
    command: [dask, scheduler, --protocol, tls, --host, 0.0.0.0, --port, "8786", --dashboard-address, "0.0.0.0:8787"]
    environment: *tls
    secrets: [dask.crt, dask.key]
    expose: ["8786"]
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *mngs
    command: [dask, worker, "tls://scheduler:8786", --nthreads, "1", --memory-limit, "${MNGS_WORKER_MEMORY:-2GB}", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    environment:
      <<: [*s3, *tls]
      # Dask's default hands each block's memory back, only to fault it in again for the next.
      MALLOC_TRIM_THRESHOLD_: "134217728"
      MALLOC_MMAP_THRESHOLD_: "33554432"
    secrets: [dask.crt, dask.key]
    # mngs shares this out among the decoders, so that no image gets the container killed.
    mem_limit: ${MNGS_CONTAINER_MEMORY:-3g}
    deploy: {replicas: 2}
    depends_on: [scheduler, s3]

  schedule:
    <<: *mngs
    command: [mngs, schedule, --now, --scheduler, "tls://scheduler:8786"]
    environment:
      <<: [*s3, *tls]
      MNGS_CATALOG: /etc/mngs/data_catalog.yaml
      MNGS_WEBHOOK: ${MNGS_WEBHOOK:-}
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?run make-secrets.sh}
      DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:8787/status
    secrets: [dask.crt, dask.key]
    volumes: ["./data_catalog.yaml:/etc/mngs/data_catalog.yaml:ro"]
    stop_grace_period: 1m
    depends_on: {prefect: {condition: service_healthy}, worker: {condition: service_started}}

  # It ends, and is started again, until the first version has been published.
  # It writes people's marks into the index, so its S3 login must allow that.
  search:
    <<: *mngs
    command: [mngs, serve, --index, photos, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *s3
      MNGS_CATALOG: /etc/mngs/data_catalog.yaml
      MNGS_TOKEN: ${MNGS_TOKEN:?run make-secrets.sh}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./data_catalog.yaml:/etc/mngs/data_catalog.yaml:ro", "search:/var/lib/mngs"]
    depends_on: [s3]

secrets:
  dask.crt: {file: secrets/dask.crt}
  dask.key: {file: secrets/dask.key}

volumes: {postgres: {}, prefect: {}, search: {}, seaweedfs: {}}
