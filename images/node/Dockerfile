# Node.js with npm. BASE is any image that has both.
ARG BASE=node:lts-slim
FROM ${BASE}

# A uid without an account has / for a home, so the cache there is open to all.
RUN mkdir --mode=1777 /.npm

# Otherwise npm asks its registry for news of itself, which a container without a network waits for.
ENV NPM_CONFIG_UPDATE_NOTIFIER=false

WORKDIR /
ENTRYPOINT []
CMD ["node"]
