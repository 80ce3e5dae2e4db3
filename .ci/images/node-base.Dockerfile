# Stands in for the official Node.js image.
FROM mecha-test-debian-node
COPY ca-certificates.crt /etc/ssl/certs/
ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt
