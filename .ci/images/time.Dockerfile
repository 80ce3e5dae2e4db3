# The pinned time server from PyPI.
FROM mecha-test-python
COPY requirements.txt /opt/
RUN uv pip install --python python3 --no-cache --constraint /opt/requirements.txt mcp-server-time
CMD ["mcp-server-time"]
