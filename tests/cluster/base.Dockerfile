# Stands in for the official Node.js 22 image, and trusts what this machine trusts.
FROM scratch
ADD base.tar /
COPY node /opt/node
# The official one has no libraries of its own. Without /proc, the loader cannot expand $ORIGIN.
RUN sed -i 's|$ORIGIN/\.\./lib|/opt/node//lib|' /opt/node/bin/node
COPY roots.pem /etc/ssl/certs/
ENV PATH=/opt/node/bin:/usr/local/bin:/usr/sbin:/usr/bin \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/roots.pem \
    PIP_CERT=/etc/ssl/certs/roots.pem \
    SSL_CERT_FILE=/etc/ssl/certs/roots.pem
