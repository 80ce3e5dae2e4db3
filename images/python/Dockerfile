# Python with pip and uv. BASE is any image that has python3, and a pip that may install into it.
ARG BASE=python:3-slim
FROM ${BASE}

ARG UV_VERSION=0.13.15
# A uid without an account has / for a home, so the caches there are open to all.
RUN python3 -m pip install --no-cache-dir "uv==${UV_VERSION}" \
    && mkdir --mode=1777 /.cache /.local

# The root is read-only at run time, so bytecode is compiled when a package is installed.
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy

WORKDIR /
ENTRYPOINT []
CMD ["python3"]
