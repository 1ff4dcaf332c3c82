# From the repository's root:
#   docker build -f deploy/Dockerfile -t memsweep .
#   docker build -f deploy/Dockerfile -t memsweep-runtimes --target runtimes .

ARG BUILDER=rust:1.95-slim-trixie
ARG BASE=debian:trixie-slim
# OpenClaw needs 22.14, and Debian has 20.
ARG NODE=node:22-trixie-slim

FROM $BUILDER AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package memsweep

# It keeps a shell and tar, which `kubectl cp` needs to restore a backup.
FROM $BASE AS base
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home memsweep \
 && install --directory --owner memsweep --group memsweep /var/lib/memsweep
COPY --from=build /src/target/release/memsweep /usr/local/bin/
WORKDIR /home/memsweep
ENTRYPOINT ["memsweep"]

FROM $NODE AS node

# For workers and Jobs that start systems written in Python or for Node.
FROM base AS runtimes
COPY --from=node /usr/local/ /usr/local/
RUN apt-get update \
 && apt-get install --yes --no-install-recommends python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/venv \
 && /opt/venv/bin/pip install --no-cache-dir uv \
 && install --directory /opt/environments \
 && chown --recursive memsweep:memsweep /opt/venv /opt/environments \
 && node --version && npm --version
# So that `memsweep systems prepare` leaves nothing in a home that a pod may replace.
ENV PATH=/opt/venv/bin:$PATH MEMSWEEP_ENVIRONMENTS=/opt/environments UV_PYTHON_INSTALL_DIR=/opt/environments/python
USER 10001:10001

FROM base AS slim
USER 10001:10001
