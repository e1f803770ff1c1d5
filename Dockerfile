FROM python:3.11-slim

RUN --mount=type=bind,target=/src pip install --no-cache-dir "/src[postgres]"
RUN useradd --uid 10001 app && install -d -o app -m 700 /data

USER 10001
ENV MCP_CONTEXT_STORE=/data/history.db
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["mcp-context"]
CMD ["serve"]
