# mecha-run with Node.js, Python, uv and git. BASE is a Debian image that has Node.js 22 or later.
# Put mecha-run beside this file first.
ARG BASE=node:22-slim
FROM ${BASE}

ARG UV_VERSION=0.13.15
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /tmp/pip \
    && /tmp/pip/bin/pip install --no-cache-dir "uv==${UV_VERSION}" \
    && mv /tmp/pip/bin/uv /tmp/pip/bin/uvx /usr/local/bin/ \
    && rm -rf /tmp/pip \
    && useradd --uid 10001 --user-group --create-home mecha \
    && install --directory --owner mecha --group mecha /var/cache/mecha /var/lib/mecha \
    && install --directory /etc/mecha

# The config is /etc/mecha/mecha.toml, packages are in /var/cache/mecha, and private homes are in
# /var/lib/mecha. Only that, the user's home and /tmp need to be writable.
ENV HOME=/home/mecha XDG_CONFIG_HOME=/etc XDG_CACHE_HOME=/var/cache XDG_DATA_HOME=/var/lib

# All callers' servers get this as their workspace, so it stays empty and root's.
WORKDIR /workspace

COPY mecha-run /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["mecha-run"]
CMD ["--help"]

# A build has no user namespaces. An ARG is gone once the derived image is built.
ONBUILD ARG MECHA_PREPARE_UNCONFINED=downloads
