# The sample's control plane, for docker-compose.yml alone. These are the builds that the tests run.
FROM mambaorg/micromamba:2 AS sample-cluster
RUN micromamba install --yes --name base --override-channels --channel conda-forge kubernetes-server=1.34.3 etcd \
    && micromamba clean --all --yes
ENV PATH=/opt/conda/bin:$PATH
ENTRYPOINT []
USER 50000

# Autopilot with Airflow. It serves docker-compose.yml, and is the image of pod mode.
FROM python:3.11-slim-bookworm AS autopilot
# Git and SSH are for delivery through Git.
RUN apt-get update && apt-get install --yes --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 50000 --create-home autopilot && install -d -o autopilot /state /secrets

WORKDIR /opt/autopilot
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY autopilot autopilot
COPY sql sql
COPY dags dags
COPY deploy deploy
ENV UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1
RUN pip install --no-cache-dir --constraint constraints.txt uv
RUN uv pip install --compile-bytecode --constraint constraints.txt ".[airflow,aws,google,postgres]"

# A number, so that Kubernetes can tell that it is not root.
USER 50000
WORKDIR /home/autopilot
CMD ["autopilot", "--help"]
