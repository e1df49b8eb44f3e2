# One image for every part but PostgreSQL and S3, so that all run the same mngs, Dask and Prefect.
#   docker build -f deploy/Dockerfile -t mngs:0.1.0 .
FROM python:3.14-slim

# Add heic, raw or learned as you need them: --build-arg EXTRAS=s3,heic
ARG EXTRAS=s3
COPY . /source
RUN pip install --no-cache-dir "/source[${EXTRAS}]" \
    && useradd --create-home --uid 10001 mngs \
    && install -d -o mngs /var/lib/mngs /opt/models

ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false \
    PREFECT_HOME=/var/lib/mngs/prefect \
    MNGS_CACHE=/var/lib/mngs/cache \
    HF_HOME=/opt/models
# Dask's samplers wake a hundred times a second, and take the interpreter from the work.
ENV DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False \
    DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL=500ms
USER 10001
WORKDIR /home/mngs
# The default models, so that no container downloads them. Add search by words with
# --build-arg VIEWS=auto,text. Another kind of processor compiles them again, offline.
ARG VIEWS=auto
RUN mngs fetch --views "${VIEWS}"
CMD ["mngs", "--help"]
