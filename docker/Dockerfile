# Build from the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t pacer:cpu .
#   docker build -f docker/Dockerfile --target cuda -t pacer:cuda .

# PIP_CONSTRAINT pins the versions.
# hadolint global ignore=DL3013
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/constraints.txt PYTHONUNBUFFERED=1
COPY constraints.txt /opt/constraints.txt

FROM base AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheels /source

FROM base AS service
RUN useradd --uid 1000 --create-home pacer && install --directory --owner pacer /data
ENV PACER_HOME=/data HF_HOME=/data/huggingface
VOLUME /data
# So that a command's relative output path can be written.
WORKDIR /data
EXPOSE 9090
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import httpx, os; httpx.get('http://127.0.0.1:9090/health', auth=(os.environ['BASIC_AUTH_USER'], os.environ['BASIC_AUTH_PASS']), trust_env=False).raise_for_status()"]
ENTRYPOINT ["pacer"]
# This address needs BASIC_AUTH_USER and BASIC_AUTH_PASS.
CMD ["serve", "--host", "0.0.0.0"]

# PyTorch's default wheels bring the CUDA libraries. The NVIDIA Container Toolkit adds the host's driver.
FROM service AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install torch torchvision
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install /wheels/*.whl && pip install --no-deps trackeval
USER 1000

# Set TORCH_INDEX to PyTorch's index of CPU wheels to leave out several GB of CUDA libraries.
FROM service AS cpu
ARG TORCH_INDEX
RUN pip install ${TORCH_INDEX:+--no-deps --index-url "$TORCH_INDEX"} torch torchvision
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install /wheels/*.whl && pip install --no-deps trackeval
USER 1000
