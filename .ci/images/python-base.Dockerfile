# Stands in for the official Python image, whose pip may install into the Python on PATH.
FROM mecha-test-base
RUN python3 -m venv /opt/python
COPY ca-certificates.crt /etc/ssl/certs/
ENV PATH=/opt/python/bin:$PATH \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
