# The pinned servers from npm.
FROM mecha-test-node
COPY package.json package-lock.json /opt/servers/
RUN cd /opt/servers && npm ci --ignore-scripts --no-audit --no-fund
ENV PATH=/opt/servers/node_modules/.bin:$PATH
