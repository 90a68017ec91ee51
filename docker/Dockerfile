# From the repository's root: docker build -f docker/Dockerfile --target api|worker-cpu|worker-cuda .
FROM python:3.11-slim-bookworm AS source
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY model_store model_store
COPY samples samples
COPY src src
COPY app app
COPY workers workers
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/venv/bin:$PATH
RUN python -m venv /venv

FROM source AS api-packages
RUN pip install --constraint constraints.txt ".[api]"

FROM source AS worker-cpu-packages
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --constraint constraints.txt --index-url "$TORCH_INDEX" torch
RUN pip install --constraint constraints.txt ".[worker]"

# On Linux, PyPI's torch brings its own CUDA libraries. The host needs only a driver.
FROM source AS worker-cuda-packages
RUN pip install --constraint constraints.txt ".[worker]"

FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --create-home restora && install -d -o restora -m 700 /data
USER 10001
ENV PATH=/venv/bin:$PATH RESTORA_DATA_DIR=/data RESTORA_LOG_FORMAT=json

FROM base AS api
COPY --from=api-packages /venv /venv
ENV RESTORA_HOST=0.0.0.0 RESTORA_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s CMD python -c "import httpx; httpx.get('http://127.0.0.1:$RESTORA_PORT/healthz', trust_env=False).raise_for_status()"
CMD ["restora", "api"]

FROM base AS worker
ENV RESTORA_HEALTH_FILE=/tmp/restora-ready
HEALTHCHECK --interval=10s --start-period=120s CMD find "$RESTORA_HEALTH_FILE" -newermt "15 seconds ago" | grep -q .
CMD ["restora", "worker"]

FROM worker AS worker-cpu
COPY --from=worker-cpu-packages /venv /venv
ENV RESTORA_DEVICE=cpu

FROM worker AS worker-cuda
COPY --from=worker-cuda-packages /venv /venv
ENV RESTORA_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
